import pickle

import nibabel
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from featurelab import InputError, load_images
from featurelab.datasets import find_images, read_pixels
from featurelab.datasets.scans.masks import marked
from tests.datasets import scans
from tests.datasets.scans import dicom, head, item, nifti, picture, save, save_nifti, write

LESION = np.zeros((20, 24, 28), np.uint8)
LESION[4:10, 6:12, 16:22] = 1
SAGITTAL = [[2, 1], [0, 1], [1, -1]]


def masks_of(path, **options):
    data = pickle.loads(pickle.dumps(find_images(path, **options)))
    found = [data.mask(row) for row in range(len(data))]
    return None if found[0] is None else np.stack(found)


def square(top, left, value=255):
    pixels = np.zeros((64, 64), np.uint8)
    pixels[top : top + 8, left : left + 8] = value
    return pixels


def cropped(image):
    return image.slicer[10:, 3:20, 2:12]


def finer(image):
    values = np.kron(np.asarray(image.dataobj), np.ones((2, 2, 2), np.uint8))
    halves = nibabel.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
    return nibabel.Nifti1Image(values, image.affine @ halves)


def bare(image):
    return nibabel.Nifti1Image(np.asarray(image.dataobj), np.eye(4))


@pytest.mark.parametrize("change", [cropped, finer, bare, lambda m: m.as_reoriented(SAGITTAL)])
def test_a_mask_on_another_grid_is_resampled(tmp_path, change):
    nifti(head()).to_filename(tmp_path / "c1_t1.nii")
    change(nifti(LESION)).to_filename(tmp_path / "c1_seg.nii")
    assert_array_equal(masks_of(tmp_path / "c1_t1.nii"), LESION)


@pytest.mark.parametrize("stored", [SAGITTAL, [[0, -1], [1, -1], [2, -1]]])
@pytest.mark.parametrize("kind", ["nifti", "BINARY", "FRACTIONAL"])
def test_masks_of_a_dicom_series(tmp_path, stored, kind):
    scan, lesion = (nifti(values).as_reoriented(stored) for values in (head(), LESION))
    scans.save_placed(tmp_path / "p1/series", scan, SeriesInstanceUID="1.2.3")
    if kind == "nifti":
        nifti(LESION).to_filename(tmp_path / "p1/tumour_mask.nii")
    else:
        frames = [(1, *frame) for frame in scans.frame_places(lesion) if frame[0].any()][::-1]
        frames += [(2, 0 * pixels + 1, place) for pixels, place in scans.frame_places(lesion)][:2]
        values = np.stack([pixels for _, pixels, _ in frames])
        data = dicom(
            200 * values + 20,
            Modality="SEG",
            SegmentationType=kind,
            MaximumFractionalValue=255,
            SegmentSequence=[
                item(SegmentNumber=1, SegmentLabel="Mass"),
                item(SegmentNumber=2, SegmentLabel="Brain"),
            ],
            ReferencedSeriesSequence=[item(SeriesInstanceUID="1.2.3")],
            PerFrameFunctionalGroupsSequence=[
                scans.functional_groups(
                    place, SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)]
                )
                for number, _, place in frames
            ],
        )
        if kind == "BINARY":
            del data.MaximumFractionalValue
            data.update({"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0})
            data.PixelData = pydicom.pixels.pack_bits(values)
        write(tmp_path / "elsewhere/IM1", data)
    assert_array_equal(masks_of(tmp_path), LESION)


@pytest.mark.parametrize(
    ("scan", "mask"),
    [
        ("c{}/c{}_t1.nii", "c{}/c{}_tumor_mask.nii"),
        ("c{}/t1.nii", "c{}/mask.nii"),
        ("c{}/mprage_3.nii", "c{}/lesion.nii"),
        ("brain{}_image.nii", "brain{}_label.nii"),
        ("imagesTr/case_{}_0000.nii", "labelsTr/case_{}.nii"),
        ("images/c{}/flair.nii", "masks/c{}.nii"),
        ("volume-{}.nii", "segmentation-{}.nii"),
        ("sub-{}/anat/sub-{}_T1w.nii", "derivatives/manual/sub-{}/sub-{}_desc-tumour_mask.nii"),
    ],
)
def test_each_scan_gets_its_own_mask_or_none(tmp_path, scan, mask):
    for number in (1, 2, 11):
        save_nifti(tmp_path / scan.replace("{}", str(number)), head(number))
    for number in (1, 11):
        save_nifti(tmp_path / mask.replace("{}", str(number)), 255 * np.roll(LESION, number, 0))
    data = find_images(tmp_path)
    assert len(data) == 60
    for row, image in enumerate(data.images):
        number = next(n for n in (1, 2, 11) if image.path == tmp_path / scan.replace("{}", str(n)))
        expected = None if number == 2 else np.roll(LESION, number, 0)[image.index]
        assert_array_equal(data.mask(row), expected)


@pytest.mark.parametrize("name", ["c1_t1_mask", "c1_brain_mask", "c1_brainmask", "c1_t1_bet_mask"])
def test_a_brain_mask_is_no_lesion(tmp_path, name):
    brain = np.pad(np.ones((18, 20, 24), np.uint8), [(1,), (2,), (2,)])
    save_nifti(tmp_path / "c1_t1.nii", head() * brain)
    save_nifti(tmp_path / f"{name}.nii", brain)
    with pytest.raises(InputError, match="whole brain"):
        load_images(tmp_path, classes="tumour")
    save_nifti(tmp_path / "c1_seg.nii", LESION)
    assert (load_images(tmp_path, classes="tumour").target == "tumour").sum() == 6


def test_masks_that_cannot_be_told_apart_or_placed_are_refused(tmp_path):
    save_nifti(tmp_path / "c1.nii", head())
    save_nifti(tmp_path / "c1_seg_ann.nii", LESION)
    save_nifti(tmp_path / "c1_seg_bob.nii", LESION)
    with pytest.raises(InputError, match=r"ann\.nii and .*bob\.nii both fit.*--masks"):
        masks_of(tmp_path)
    (tmp_path / "c1_seg_bob.nii").unlink()
    far = nibabel.affines.from_matvec(np.eye(3), [500, 0, 0])
    nibabel.Nifti1Image(LESION.T, far).to_filename(tmp_path / "c1_seg_ann.nii")
    with pytest.raises(InputError, match="wholly outside"):
        masks_of(tmp_path)


@pytest.mark.parametrize("top", [1, 4, 255])
def test_interpolation_noise_is_no_lesion(top):
    noisy = ndimage.shift(top * LESION.astype(float), 0.1, order=3)
    assert (noisy > 0).any(axis=(1, 2)).sum() > 12
    assert_array_equal(marked(noisy), LESION)


def test_an_unnamed_mask_of_0_and_255_is_no_scan(tmp_path):
    save_nifti(tmp_path / "scan.nii", head())
    save_nifti(tmp_path / "drawn.nii", 255 * LESION)
    assert len(find_images(tmp_path)) == 20


@pytest.mark.parametrize(
    ("name", "value"),
    [("a1_mask.png", 1), ("a1-seg.jpg", 255), ("a1_gt.png", 255), ("labels/a1.png", 255)],
)
def test_a_mask_beside_a_picture(tmp_path, name, value):
    save(tmp_path / name, square(3, 5, value))
    scans.save_pictures(tmp_path, "a1.png", "a11.png", "tumour_a1.png")
    data = find_images(tmp_path)
    assert len(data) == 3 and data.mask(1) is None
    assert_array_equal(data.mask(0), square(3, 5, 1))
    if "/" not in name:
        assert_array_equal(masks_of(tmp_path / "a1.png")[0], square(3, 5, 1))


def test_a_folder_of_masks(tmp_path):
    drawn = tmp_path / "drawn"
    for shift, name in enumerate("xy"):
        save(drawn / name / "1.png", square(shift, 0))
    pictures = {name: save(tmp_path / "scans" / name / "1.jpg", picture(0)) for name in "yz"}
    assert_array_equal(masks_of(pictures["y"], masks=drawn)[0], square(1, 0, 1))
    assert len(find_images(tmp_path, masks=drawn)) == 2
    with pytest.raises(InputError, match="both fit"):
        masks_of(pictures["z"], masks=drawn)
    with pytest.raises(InputError, match="gone does not exist"):
        masks_of(pictures["z"], masks=tmp_path / "gone")
    with pytest.raises(InputError, match=r"fits both .*y/1\.jpg and .*z/1\.jpg"):
        masks_of(tmp_path / "scans", masks=drawn / "x")
    save(drawn / "y/1.png", square(8, 8).repeat(2, 0).repeat(2, 1))
    assert_array_equal(masks_of(pictures["y"], masks=drawn)[0], square(8, 8, 1))
    save(drawn / "y/1.png", square(0, 0)[:40])
    with pytest.raises(InputError, match="resample"):
        masks_of(pictures["y"], masks=drawn)


def test_a_picture_that_masks_a_dicom_file_turns_with_it(tmp_path):
    write(tmp_path / "1.dcm", dicom(scans.deep(0), ImageOrientationPatient=[-1, 0, 0, 0, -1, 0]))
    save(tmp_path / "1_mask.png", square(3, 5))
    assert_array_equal(masks_of(tmp_path)[0], square(3, 5, 1)[::-1, ::-1])


def test_public_masks_lie_on_their_tumours(shared):
    data = shared / "data"
    mats, case = data / "formats/mat", data / "brats/Brats18_2013_11_1"
    for path, options in (mats / "1.mat", {}), (next(case.glob("*t2*")), {"slices": "75"}):
        found = find_images(path, **options)
        pixels, mask = read_pixels(found.images[0]), found.mask(0)
        assert pixels[mask].mean() > 1.2 * max(pixels[m].mean() for m in (mask[:, ::-1], mask.T))
    jpeg = next((data / "figshare").glob("*/1.jpg"))
    for folder in (mats, data / "figshare_masks"):
        assert_array_equal(masks_of(jpeg, masks=folder), masks_of(mats / "1.mat"))
    presence = load_images(data / "formats/nrrd", classes="tumour").target
    assert 0 < (presence == "tumour").sum() < 10
