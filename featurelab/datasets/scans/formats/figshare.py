"""The MATLAB files of Jun Cheng's brain tumour data set, with their own labels and patients."""

from pathlib import Path

import numpy as np

from featurelab.datasets.scans.formats.common import Header, check_size
from featurelab.datasets.tables.matlab import matlab_array, open_matlab

_LABELS = {1: "meningioma", 2: "glioma", 3: "pituitary"}


def describe(path: Path) -> Header:
    """Read the label and the patient id."""
    with open_matlab(path, "cjdata") as fields:
        if "image" not in fields:
            return Header(path, "figshare", skipped_as="MATLAB file(s) with no cjdata.image")
        label = int(matlab_array(fields["label"]).item())
        patient = str(matlab_array(fields["PID"]).item()).strip()
        return Header(path, "figshare", patient=patient, label=_LABELS.get(label, str(label)))


def decode(path: Path) -> np.ndarray:
    """Return the slice as MATLAB shows it."""
    with open_matlab(path, "cjdata") as fields:
        if "image" not in fields:
            raise ValueError("it has no cjdata.image")
        check_size(1, *fields["image"].shape)
        return matlab_array(fields["image"])[None]


def decode_mask(path: Path) -> np.ndarray | None:
    """Return the tumour's mask, if the file has one."""
    with open_matlab(path, "cjdata") as fields:
        if "tumorMask" not in fields:
            return None
        check_size(1, *fields["tumorMask"].shape)
        return matlab_array(fields["tumorMask"])[None]
