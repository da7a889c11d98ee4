import joblib

from featurelab.base import threads


def test_a_containers_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.setattr(joblib.externals.loky.backend.context, "_cpu_count_cgroup", lambda n: 3)
    monkeypatch.setattr(threads, "_cores", threads._cores.__wrapped__)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [threads.thread_count(n) for n in (None, -1, -2, 8)] == [3, 3, 2, 8]
