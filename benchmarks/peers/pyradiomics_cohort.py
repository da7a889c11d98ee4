"""PyRadiomics and scikit-learn on LGG, from files to AUC, on two or more cores.

Arguments: the data's folder, and a JSON file of the patients, their labels and covariates, and the
fold of each in every repeat.
"""

import json
import logging
import sys
from pathlib import Path

import numpy as np
import SimpleITK
from joblib import Parallel, delayed
from PIL import Image
from radiomics.featureextractor import RadiomicsFeatureExtractor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

# Usual settings for MRI with thick slices. Filtered images would take many times as long.
SETTINGS = {"normalize": True, "normalizeScale": 100, "binWidth": 5, "voxelArrayShift": 300}
SETTINGS |= {"force2D": True, "additionalInfo": False}
PENALTIES = (0.003, 0.03, 0.3)


def describe(folder):
    logging.getLogger("radiomics").setLevel(logging.ERROR)
    files = sorted(folder.glob("*.jpg"), key=lambda path: int(path.stem.rpartition("_")[2]))
    scans = np.stack([Image.open(path).convert("RGB") for path in files])
    masks = np.stack([Image.open(path.with_name(f"{path.stem}_mask.png")) for path in files])
    mask = SimpleITK.GetImageFromArray((masks > 0).astype(np.uint8))
    extractor, row = RadiomicsFeatureExtractor(**SETTINGS), []
    for channel in range(3):
        row += extractor.execute(SimpleITK.GetImageFromArray(scans[..., channel]), mask).values()
        extractor.enableFeatureClassByName("shape", False)
    return np.array(row, dtype=float)


def auc(X, y, repeats, penalty, n_covariates):
    # As in our recipe, the covariates together weigh half as much as the images.
    weights, n_images = np.ones(X.shape[1]), X.shape[1] - n_covariates
    weights[n_images:] = 0.5 * np.sqrt(n_images / max(n_covariates, 1))
    weigh = FunctionTransformer(lambda values: values * weights)
    model = make_pipeline(SimpleImputer(), StandardScaler(), weigh, LogisticRegression(C=penalty))
    scores = (
        cross_val_predict(model, X, y, cv=PredefinedSplit(folds), method="decision_function")
        for folds in repeats
    )
    return np.mean([roc_auc_score(y, each) for each in scores])


if __name__ == "__main__":
    root, study = Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text())
    folders = [next(root.glob(f"{patient}_*")) for patient in study["patients"]]
    images = np.array(Parallel(n_jobs=-1)(map(delayed(describe), folders)))
    covariates, y = np.array(study["covariates"], dtype=float), np.array(study["labels"])
    # The peer gets the best of three penalties, chosen on the very folds that score it.
    tables = (images, 0), (np.hstack([images, covariates]), covariates.shape[1])
    print(json.dumps([max(auc(X, y, study["folds"], C, n) for C in PENALTIES) for X, n in tables]))
