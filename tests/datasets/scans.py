"""Small scans in each format."""

import nibabel
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from scipy.ndimage import gaussian_filter

from featurelab.datasets import find_images, read_pixels


def picture(seed, size=64):
    """A bright disc with a smooth texture of its own, on black."""
    coarse = np.random.default_rng(seed).integers(60, 256, (10, 10), dtype=np.uint8)
    texture = np.asarray(Image.fromarray(coarse).resize((size, size), Image.Resampling.BICUBIC))
    axis = np.linspace(-1, 1, size)
    return texture * (np.hypot(axis, axis[:, None]) < 0.85)


def deep(seed, size=64):
    return picture(seed, size).astype(np.uint16) * 11


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def save_pictures(root, *names):
    for seed, name in enumerate(names):
        save(root / name, picture(seed))
    return root


def dicom(pixels, photometric="MONOCHROME2", **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID, data.Modality, data.PatientID = uid.MRImageStorage, "MR", "p1"
    data.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    data.update(tags)
    return data


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def save_series(folder, volume, **tags):
    """Write a series with no extensions, whose names run against the slices' order."""
    tags.setdefault("SeriesInstanceUID", uid.generate_uid())
    for index, pixels in enumerate(volume):
        place = {
            "ImagePositionPatient": [0, 0, index],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        }
        write(folder / f"IM{99 - index}", dicom(pixels, **place, **tags))


def nifti(volume, spacing=(1, 1, 1)):
    """Wrap axial slices, shown as a radiologist views them."""
    return nibabel.Nifti1Image(volume.T, np.diag([-spacing[0], -spacing[1], spacing[2], 1]))


def save_nifti(path, volume):
    path.parent.mkdir(parents=True, exist_ok=True)
    nifti(volume).to_filename(path)
    return path


def volume(seed, slices=3):
    return np.stack([deep(100 * seed + index) for index in range(slices)])


def correlation(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


def item(**tags):
    data = Dataset()
    data.update(tags)
    return data


def head(seed=0, shape=(20, 24, 28)):
    """A textured volume with no blank slice in any plane, and no symmetry."""
    smooth = gaussian_filter(np.random.default_rng(seed).random(shape), 2.5, mode="wrap")
    return (200 + 900 * (smooth - smooth.min()) / np.ptp(smooth)).astype(np.uint16)


def frame_places(image):
    """Yield the pixels and DICOM geometry of each plane that a NIfTI image stores."""
    to_lps = np.diag([-1, -1, 1, 1]) @ image.affine
    spacing = np.linalg.norm(to_lps[:3, :3], axis=0)
    cosines = (to_lps[:3, :2] / spacing[:2]).T.ravel()
    for index, pixels in enumerate(np.asarray(image.dataobj).T):
        yield (
            np.ascontiguousarray(pixels),
            {
                "ImagePositionPatient": (to_lps @ [0, 0, index, 1])[:3].round(6).tolist(),
                "ImageOrientationPatient": cosines.round(8).tolist(),
                "PixelSpacing": spacing[1::-1].round(6).tolist(),
                "SliceThickness": round(float(spacing[2]), 6),
            },
        )


def save_placed(folder, image, first=1, **tags):
    """Write a NIfTI image as a classic series, one file for each stored plane."""
    tags.setdefault("SeriesInstanceUID", uid.generate_uid())
    for number, (pixels, place) in enumerate(frame_places(image), first):
        write(folder / f"{number}.dcm", dicom(pixels, InstanceNumber=number, **place, **tags))
    return folder


def functional_groups(place, **sequences):
    return item(
        PlanePositionSequence=[item(ImagePositionPatient=place["ImagePositionPatient"])],
        PlaneOrientationSequence=[item(ImageOrientationPatient=place["ImageOrientationPatient"])],
        PixelMeasuresSequence=[
            item(PixelSpacing=place["PixelSpacing"], SliceThickness=place["SliceThickness"])
        ],
        **sequences,
    )


def pixels_of(paths, **options):
    return np.stack([read_pixels(image) for image in find_images(paths, **options).images])
