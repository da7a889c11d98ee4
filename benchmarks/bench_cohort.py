"""LGG with one row a patient. Arguments: any of `speed`, `study`, `planted` and `attention`."""

import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks.harness import DATA, measure_process, peer_python, print_table, run_peer, seconds
from featurelab import studies
from featurelab.base.cache.locations import default_store
from featurelab.datasets import load_cohort
from featurelab.evaluation.folds import Folds
from featurelab.extractors.attention.maps import StoredMaps
from featurelab.extractors.patients.bags import as_record, slices_of, stored_positions

LGG, STORE = DATA / "lgg", default_store()
OPTIONS = {
    "label_column": "COCCluster",
    "positive": "1",
    "covariates": "age_at_initial_pathologic,gender",
    "site_pattern": "TCGA_(..)",
    "channels": "t1,flair,t1ce",
}


def load(store=STORE, root=LGG, **options):
    return load_cohort(root, LGG / "data.csv", store=store, **OPTIONS | options)


def five_by_five(cohort):
    return Folds.make(cohort.X, cohort.target, cohort.groups, 5, seeds=range(5))


def aucs(cohort, store=None):
    """Return the mean AUC of five repeats, from images and then with the covariates too."""
    bare = replace(cohort, layout=replace(cohort.layout, numeric=(), bounds=()))
    folds, found = five_by_five(cohort), []
    for each in (bare, cohort):
        model = studies.load_recipe("cohort").pipeline(store, cohort=each)
        scores = np.zeros((5, len(cohort)))
        for fold in folds:
            scores[fold.seed, fold.test] = folds.fit_predict(model, fold).probabilities[:, 1]
        found.append(np.mean([roc_auc_score(cohort.target, repeat) for repeat in scores]))
    return found


def peer_aucs(cohort, folder):
    numbers = np.zeros((5, len(cohort)), int)
    for fold in five_by_five(cohort):
        numbers[fold.seed, fold.test] = fold.number
    study = {"patients": cohort.patients, "labels": cohort.target == "1", "folds": numbers}
    study["covariates"] = cohort.X.drop(columns="scans").to_numpy()
    path = Path(folder) / "study.json"
    path.write_text(json.dumps({name: values.tolist() for name, values in study.items()}))
    return run_peer("pyradiomics", "pyradiomics_cohort", LGG.resolve(), path)


def speed():
    """Each is a new process that starts from the files, with nothing stored."""
    cohort, theirs = load(), []
    ours = aucs(cohort, STORE)  # This also fetches the weights and builds the network's graph.
    # Its build needs a NumPy that it doesn't ask for, so it follows the rest of its environment.
    pip = peer_python("pyradiomics"), "-m", "pip", "install", "-q", "--no-build-isolation"
    subprocess.run([*pip, "numpy<2", "pyradiomics==3.0.1"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        elapsed = seconds(lambda: theirs.extend(peer_aucs(cohort, folder)))
        yield "PyRadiomics and scikit-learn", *(100 * auc for auc in theirs), elapsed
        elapsed, _ = measure_process(sys.executable, "-m", "benchmarks.bench_cohort", "cold")
        yield "featurelab, the same two scores", *(100 * auc for auc in ours), elapsed
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]
        flags += [f"--labels={LGG / 'data.csv'}", f"--out={folder}/run", f"--store={folder}/store"]
        command = Path(sys.executable).with_name("featurelab"), "run", LGG, "--unit=patient"
        elapsed, _ = measure_process(*command, *flags, quiet=True)
        yield "`featurelab run`, with every comparison, the model and the report", "", "", elapsed


def study(cohort, **evaluation):
    recipe = studies.load_recipe("cohort").change({"evaluation": evaluation})
    with tempfile.TemporaryDirectory() as folder:
        outcome = studies.CohortStudy(cohort, recipe, store=STORE).run(folder)
    rows = outcome.results[["model", "roc_auc", "low", "high"]].to_numpy()
    rows = [(model, *(100 * value for value in values)) for model, *values in rows]
    print_table(["Model", "AUC x 100", "Low", "High"], rows)
    print(f"Credited: {outcome.credited}. Site AUC: {outcome.site_recognition}.")
    if outcome.permutation:
        shuffled = outcome.permutation.null_scores
        print(f"Shuffled labels: mean AUC {shuffled.mean():.3f}, greatest {shuffled.max():.3f}.")
    return outcome


def attention():
    """Train with no masks, and then see how much of each query's attention lies inside them."""
    cohort = load(use_masks=False, site_pattern=None)
    extractor = study(cohort, repeats=1).pipeline[0].named_transformers_["network"][0]
    ((view, (pool,)),), shares = extractor.pools_.items(), []
    for patient in load().X["scans"][::2]:
        maps = StoredMaps(extractor.extraction_, slices_of(patient, view), None, False)
        (records,) = maps.stages(range(len(maps.keys)))
        weights = pool.forward(as_record(stored_positions(records))).weights[0]
        lesion, cover = patient.scans["flair"].lesion, np.zeros((len(records), 16, 16))
        cover[lesion.box[0]] = lesion.slab().reshape(-1, 16, 16, 16, 16).mean(axis=(2, 4))
        shares.append([cover.mean(), *weights @ cover.ravel()])
    area, *queries = np.mean(shares, axis=0)
    print(f"Masks fill {area:.1%} of the scans, and get {np.round(queries, 3)} of the attention.")


def planted():
    """Give a random half of 60 patients a fine grain in the lesion of their T1 scan only."""
    rng = np.random.default_rng(0)
    folders = rng.permutation(sorted(LGG.glob("TCGA_*")))[:60]
    with tempfile.TemporaryDirectory() as root:
        for number, folder in enumerate(folders):
            home = Path(root) / ("planted" if number % 2 else "plain") / folder.name
            home.mkdir(parents=True)
            for path in folder.glob("*_mask.png"):
                if (mask := np.asarray(Image.open(path)) > 0).any():
                    name = path.stem.removesuffix("_mask")
                    pixels = np.array(Image.open(folder / f"{name}.jpg").convert("RGB"), float)
                    pixels[mask, 0] *= 1 + number % 2 * rng.normal(0, 0.05, mask.sum())
                    pixels = pixels.round().clip(0, 255).astype(np.uint8)
                    Image.fromarray(pixels).save(home / f"{name}.png", compress_level=1)
                    shutil.copy(path, home)
        study(load_cohort(root, patients="folders", channels=OPTIONS["channels"]), repeats=2)


JOBS = {
    "speed": lambda: print_table(["", "Images, AUC x 100", "With age and sex", "Seconds"], speed()),
    "study": lambda: study(load(), permutations=20),
    "planted": planted,
    "attention": attention,
    "cold": lambda: aucs(load(store=None)),
}

if __name__ == "__main__":
    for job in sys.argv[1:] or ["speed", "study", "planted", "attention"]:
        JOBS[job]()
