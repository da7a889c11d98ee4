"""Fitting a run's folds side by side, ahead of the steps that gather and time them."""

from collections.abc import Callable, Mapping
from typing import Any

from joblib import effective_n_jobs
from sklearn.pipeline import Pipeline

from featurelab.base.forks import forks_for, side_by_side
from featurelab.base.jit import start_numba
from featurelab.base.pipelines import Steps
from featurelab.base.progress import progress_bar
from featurelab.extractors.network import OnnxBackbone, TransformerBackbone
from featurelab.studies.folders import StudyFolder
from featurelab.studies.run.jobs import UntimedFold


def process_count(extractors: Steps, n_rows: int) -> int:
    """Return the most processes to fit in, on so many rows of these fitted extractors' features.

    1 leaves the jobs to this process, or to a cluster.
    """
    if not extractors or effective_n_jobs(None) > 1:
        return 1
    extractions = [extractor.extraction_ for _, extractor in extractors]
    n_features = sum(extraction.width for extraction in extractions)
    # A heat map may need the network's graph, and only these kinds never ask Keras for it.
    direct = all(isinstance(e.network, TransformerBackbone | OnnxBackbone) for e in extractions)
    return forks_for(n_rows, n_features, may_use_keras=not direct)


def fit_ahead(
    jobs: Mapping[str, Callable[[], Any]], folder: StudyFolder, most_processes: int, title: str
) -> Pipeline | None:
    """Run the jobs that `folder` lacks and save their records, if that can be done side by side.

    One job may give a fitted pipeline, which is returned. The classifiers are timed last, when the
    other processes have ended.
    """
    due = [name for name in jobs if not folder.load(name)] if most_processes > 1 else []
    if (processes := min(most_processes, len(due))) < 2:
        return None
    start_numba()
    model, waiting = None, {}
    # The bar comes second, since its thread must not be running during a fork.
    with (
        side_by_side([jobs[name] for name in due], processes) as results,
        progress_bar(title, len(due), folder.verbose) as advance,
    ):
        for number, result in results:
            if isinstance(result, Pipeline):
                model = result
            elif not isinstance(result, UntimedFold):
                folder.keep(due[number], result)
            elif result.stages.calls:
                waiting[due[number]] = result
            else:
                folder.keep(due[number], result.study)
            advance(1)
    for name, fold in waiting.items():
        folder.keep(name, fold.timed())
    return model
