"""What a saved model turns away, how well it is calibrated, and its answers for patients.

Arguments choose pipelines (attention, b0, b0-last) and parts (figshare, lgg). Features come from
the store, so only the first run is slow.
"""

import sys
from dataclasses import replace

import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

from benchmarks.harness import DATA, print_table
from benchmarks.strangers import strangers
from featurelab import extractors, load_images
from featurelab.base.cache.locations import default_store
from featurelab.classifiers import make_classifier
from featurelab.evaluation.folds import Folds
from featurelab.export import assess_validation
from featurelab.export.contract.familiarity import View, measure_pictures, sample_rows

EXTRACTORS = {
    "attention": lambda **options: extractors.AttentionExtractor("dinov2_small", **options),
    "b0": lambda **options: extractors.CNNExtractor(layers="all", **options),
    "b0-last": lambda **options: extractors.CNNExtractor(**options),
}
N_OTHER_SCANS = 150


def cross_validate(name, data, others):
    """Return held-out predictions, and the share of each kind of image that is turned away."""
    folds = Folds.make(
        data.images, data.target, data.groups, 5 if data.folds is None else data.folds
    )
    kinds = {"held out": data.images, **others}
    statistics, answers, refused = {}, [], {kind: [] for kind in kinds}
    kept = SelectKBest(k=64 if name == "attention" else "all")
    for fold in folds:
        extractor = folds.fit(EXTRACTORS[name](store=default_store()), fold)
        features = {kind: np.asarray(extractor.transform(x)) for kind, x in kinds.items()}
        statistics = statistics or {
            kind: measure_pictures(x, extractor.preprocessing_) for kind, x in kinds.items()
        }
        on_features = folds.over(X := features["held out"])
        model = on_features.fit(make_pipeline(kept, make_classifier("cubic_svm")), fold)
        answers.append(on_features.predict(model, fold))

        sample = fold.train[sample_rows(len(fold.train))]
        pictures = View.of_pictures(statistics["held out"][0][sample], data.groups[sample])
        network = View.of_features(X[sample], model[0].get_support(True), data.groups[sample])
        for kind, (measured, blank) in statistics.items():
            far = (pictures.novelty(measured) > 1) | (network.novelty(features[kind]) > 1)
            refused[kind].extend((far | blank)[fold.test if kind == "held out" else slice(None)])
    return folds.gather(answers), {k: 100 * float(np.mean(flags)) for k, flags in refused.items()}


def scans(folder):
    files = sorted((DATA / folder).glob("*/*.jpg"))
    return list(map(str, files[:: len(files) // N_OTHER_SCANS][:N_OTHER_SCANS]))


def report(title, data, others, names):
    results = {name: cross_validate(name, data, strangers() | others) for name in names}
    print(f"{title}: images turned away, %.\n")
    kinds = list(results[names[0]][1])
    print_table(["features", *kinds], ([n, *away.values()] for n, (_, away) in results.items()))

    def row(name):
        result = results[name][0]
        found = assess_validation(result, data)
        by_mean = replace(found, rule=replace(found.rule, share=1.0, threshold=0.5)).score_patients(
            result, data
        )
        errors = f"{found.raw_calibration_error:.3f}", f"{found.calibration_error:.3f}"
        by_patient = 100 * by_mean.accuracy, 100 * found.patients.accuracy
        cleared = "" if found.tumour_free is None else 100 * found.tumour_free
        return (
            name,
            100 * result.accuracy,
            *errors,
            f"{found.rule.share:.0%} over {found.rule.threshold}",
            *by_patient,
            cleared,
        )

    header = "features, slices right, raw error, calibrated error, rule, patients right by mean"
    print_table([*header.split(", "), "by rule", "tumour-free parts cleared"], map(row, names))


if __name__ == "__main__":
    chosen = [name for name in EXTRACTORS if name in sys.argv] or list(EXTRACTORS)
    parts = [part for part in ("figshare", "lgg") if part in sys.argv] or ["figshare", "lgg"]
    if "figshare" in parts:
        others = {"Br35H": scans("br35h"), "LGG": scans("lgg")}
        report("Figshare", load_images(DATA / "figshare", store=default_store()), others, chosen)
    if "lgg" in parts:
        lgg = load_images(DATA / "lgg", classes="tumour", store=default_store())
        report("LGG, tumour presence", lgg, {}, chosen)
