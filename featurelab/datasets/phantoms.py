"""Synthetic slices that look like contrast-enhanced MRI, for demos and tests."""

import gzip
from pathlib import Path

import numpy as np
from PIL import Image

from featurelab.base.atomic import atomic_file
from featurelab.base.checks import check_choice, check_count
from featurelab.base.errors import InputError
from featurelab.base.spreadsheet import write_csv

CLASSES = ("glioma", "meningioma", "pituitary")
_FOLDS = 5
# The brightness of the brain and of the lesion in each sequence of a synthetic cohort.
_CONTRASTS = {"t1": (1.0, 0.75), "t1ce": (1.0, 1.3), "flair": (0.8, 1.4)}
_SITES = {"north": (400, 0.04), "south": (650, 0.05), "west": (900, 0.06)}  # Gain and noise.


def make_phantoms(
    folder: str | Path, n_patients: int = 60, slices: int = 5, seed: int = 0, size: int = 160
) -> Path:
    """Draw synthetic head slices as class folders, with a `labels.csv`.

    A patient's slices share a head and a lesion. The classes differ, with some overlap, in
    where the lesion lies and how it enhances. They are no model of real tumours.

    Parameters
    ----------
    folder : str or Path
        Where to write them.
    n_patients : int, default=60
        Patients in all, dealt in turn to the three classes, and to five folds.
    slices : int, default=5
        Slices of each patient.
    seed : int, default=0
        The same seed draws the same pictures.
    size : int, default=160
        The side of each picture.

    Returns
    -------
    folder : Path
    """
    if n_patients < len(CLASSES) or slices < 1:
        raise InputError(
            f"Got {n_patients} patients of {slices} slices; ask for at least 3 of 1 slice."
        )
    folder, rows = Path(folder), []
    for number in range(n_patients):
        label, patient = CLASSES[number % len(CLASSES)], f"P{number + 1:03}"
        pictures = _draw_patient(label, slices, size, np.random.default_rng([seed, number]))
        for index, pixels in enumerate(pictures):
            name = f"{label}/{patient}_{index + 1}.png"
            with atomic_file(folder / name) as temporary:
                Image.fromarray(pixels).save(temporary, "PNG", compress_level=1)
            rows.append((name, label, patient, number % _FOLDS + 1))
    write_csv(folder / "labels.csv", ("file", "label", "patient", "fold"), rows)
    return folder


def _draw_patient(label: str, slices: int, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    def texture(cells: int) -> np.ndarray:
        coarse = Image.fromarray(rng.standard_normal((cells, cells), dtype=np.float32))
        return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))

    def below(values: np.ndarray, edge: float, softness: float = 0.02) -> np.ndarray:
        return 0.5 - 0.5 * np.tanh((values - edge) / softness)

    # Complex coordinates in which the head is the unit disc.
    axis = np.linspace(-1, 1, size)
    plane = (axis + 1j * axis[:, None] - complex(*rng.normal(0, 0.03, 2))) * np.exp(
        1j * rng.normal(0, 0.1)
    )
    head = plane.real / rng.uniform(0.66, 0.8) + 1j * plane.imag / rng.uniform(0.8, 0.92)
    folds, outline, shading, rim = texture(18), texture(4), texture(3), texture(14)
    tissue, ventricle = rng.uniform(0.32, 0.45), rng.uniform(0.7, 1.3)

    side = np.exp(2j * np.pi * rng.random())
    centre, radius, core, ragged, swelling = {
        "glioma": (side * rng.uniform(0.25, 0.55), rng.uniform(0.17, 0.3), 1.1, 0.17, 0.14),
        "meningioma": (side * rng.uniform(0.52, 0.68), rng.uniform(0.16, 0.28), 0.1, 0.04, 0.05),
        "pituitary": (side * 0.06 - 0.2j, rng.uniform(0.1, 0.17), 0.15, 0.05, 0.0),
    }[label]
    core, brightness = max(0, core + rng.normal(0, 0.25)), rng.uniform(0.65, 0.95)

    pictures = []
    for height in (np.arange(slices) + 0.5) / slices * 2 - 1:
        here = head * (1 + 0.05 * height)
        depth = np.abs(here) + 0.015 * outline
        gyri = 0.75 * folds + 0.65 * texture(18)
        brain = tissue + 0.04 * np.tanh(2 * gyri) - 0.2 * below(np.abs(gyri), 0.15, 0.1) * depth**2
        horns = np.hypot((np.abs(here.real) - 0.07 - here.imag**2) / 0.06, here.imag / 0.28)
        brain *= 1 - 0.7 * below(horns, ventricle * (1 - 0.3 * height), 0.2)

        reach = np.abs(here - centre) / (radius * np.sqrt(1 - 0.6 * height**2))
        reach += ragged * (rim + 0.5 * texture(14))
        brain -= swelling * below(reach, 1.6, 0.3)
        lesion = brightness * (1 - 0.7 * core * below(reach, 0.68, 0.15)) + 0.03 * texture(40)
        brain += (lesion - brain) * below(reach, 1, 0.08)

        scalp = 0.7 * (below(depth, 1) - below(depth, 0.93))
        signal = (brain.clip(0) * below(depth, 0.86) + scalp) * (1 + 0.08 * shading)
        noise = rng.normal(0, 0.025, (2, size, size))
        magnitude = np.hypot(signal + noise[0], noise[1])  # Rician, as in real MRI.
        pictures.append((magnitude.clip(0, 1) * 255).astype(np.uint8))
    return pictures


def make_cohort(
    folder: str | Path,
    n_patients: int = 60,
    *,
    seed: int = 0,
    size: int = 48,
    slices: int = 12,
    signal: str | None = "flair",
    masks: bool = True,
) -> Path:
    """Draw a synthetic cohort: a folder of NIfTI volumes a patient, and a `labels.csv`.

    Each patient has T1, T1CE and FLAIR scans of one lesion. The sheet has their label ("mutant" or
    "wildtype"), age, sex and site, with a few gaps. Mutant lesions are more mottled in one
    sequence, and their patients are younger. The sites differ in gain and noise.

    Parameters
    ----------
    folder : str or Path
        Where to write them.
    n_patients : int, default=60
        Patients in all, dealt in turn to the two classes, and to three sites.
    seed : int, default=0
        The same seed draws the same cohort.
    size : int, default=48
        The side of each slice.
    slices : int, default=12
        Slices of each volume.
    signal : {"t1", "t1ce", "flair"} or None, default="flair"
        The only sequence in which the classes differ.
    masks : bool, default=True
        Write each lesion's mask.

    Returns
    -------
    folder : Path
    """
    import nibabel

    check_count("n_patients", n_patients, 2)
    check_count("size", size, 24)
    check_count("slices", slices, 4)
    if signal is not None:
        check_choice("signal", signal, _CONTRASTS)
    folder, rows = Path(folder), []
    affine = np.diag([192 / size, 192 / size, 144 / slices, 1])
    for number in range(n_patients):
        rng, patient = np.random.default_rng([seed, number]), f"P{number + 1:03}"
        mutant, site = number % 2 == 0, list(_SITES)[number % len(_SITES)]
        volumes = _draw_volumes((size, size, slices), signal if mutant else None, site, rng)
        for name in [*_CONTRASTS, "seg"] if masks else _CONTRASTS:
            image = nibabel.Nifti1Image(volumes[name], affine)
            with atomic_file(folder / patient / f"{patient}_{name}.nii.gz") as temporary:
                temporary.write_bytes(gzip.compress(image.to_bytes(), 1, mtime=0))
        age = "" if number % 17 == 16 else round(rng.normal(44 if mutant else 54, 11))
        sex = "" if number % 23 == 22 else rng.choice(["F", "M"])
        rows.append((patient, "mutant" if mutant else "wildtype", age, sex, site))
    write_csv(folder / "labels.csv", ("patient", "label", "age", "sex", "site"), rows)
    return folder


def _draw_volumes(
    shape: tuple[int, int, int], mottled: str | None, site: str, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    from scipy.ndimage import gaussian_filter

    def texture(width: float) -> np.ndarray:
        smooth = gaussian_filter(rng.standard_normal(shape), [width * side for side in shape])
        return smooth / smooth.std()

    places = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), axis=-1)
    head = np.linalg.norm(places / (rng.uniform(0.75, 0.92, 3) * [1, 1, 1.5]), axis=-1) < 1
    reach = np.linalg.norm(
        (places - rng.uniform(-0.3, 0.3, 3)) / rng.uniform(0.3, 0.42, 3), axis=-1
    )
    lesion, folds = head & (reach + 0.08 * texture(0.06) < 1), texture(0.04)
    (gain, noise), volumes = _SITES[site], {"seg": lesion.astype(np.uint8)}
    for name, (brain, inside) in _CONTRASTS.items():
        mottle = rng.uniform(0.15, 0.3) if name == mottled else rng.uniform(0.02, 0.15)
        core = inside * rng.uniform(0.92, 1.08) + mottle * texture(0.025)
        signal = np.where(lesion, core, brain + 0.1 * folds) * head
        magnitude = np.hypot(
            signal + rng.normal(0, noise, shape), rng.normal(0, noise, shape) * head
        )
        volumes[name] = (gain * magnitude * np.where(head, 1, 0.3)).astype(np.int16)
    return volumes
