"""How many threads to use."""

import os


def thread_count(n_jobs: int | None = None) -> int:
    """Resolve `n_jobs` as scikit-learn does, except that None means every free core.

    joblib's workers set `OMP_NUM_THREADS` to their share of the cores, so honouring it keeps an
    estimator nested in a parallel search from oversubscribing the machine.
    """
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    if n_jobs is None:
        share = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(cores, int(share))) if share.isdigit() else cores
    return max(1, cores + 1 + n_jobs) if n_jobs <= 0 else n_jobs
