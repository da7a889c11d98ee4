"""Files that are cut off, and small files that unpack to too much."""

import zipfile

import h5py
import numpy as np
import pydicom
import pytest
import scipy.io
import SimpleITK
import tifffile
from pydicom import uid

from featurelab import InputError
from featurelab.datasets import find_images, load_table, read_pixels
from featurelab.datasets.scans.formats import dicom as dicom_format
from featurelab.datasets.tables import limits
from tests.datasets.scans import deep, dicom, picture, save, save_nifti, volume, write


def deflated(path, **tags):
    data = dicom(deep(0, 16), **tags)
    data.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    return write(path, data)


def figshare(path, compress=True):
    fields = {"label": 1.0, "PID": "a", "image": deep(0, 16)}
    scipy.io.savemat(path, {"other": np.eye(99), "cjdata": fields}, do_compression=compress)


def through_itk(path):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(volume(0)), path, useCompression=True)


WRITERS = {
    "a.png": lambda path: save(path, picture(0, 16)),
    "a.jpg": lambda path: save(path, picture(0, 16)),
    "pages.tif": lambda path: tifffile.imwrite(path, volume(0, 5), photometric="minisblack"),
    "big.tif": lambda path: tifffile.imwrite(path, volume(0, 2), bigtiff=True, compression="zlib"),
    "a.dcm": lambda path: write(path, dicom(deep(0, 16))),
    "deflated.dcm": deflated,
    "a.nii.gz": lambda path: save_nifti(path, volume(0)),
    "a.mat": figshare,
    "a.nrrd": through_itk,
    "a.mha": through_itk,
}


def read(path):
    return [read_pixels(image) for image in find_images(path).images]


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_file_is_named_and_never_read_in_part(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    whole, expected, refused = path.read_bytes(), read(path), 0
    for length in np.linspace(0, len(whole) - 1, 30, dtype=int):
        path.write_bytes(whole[:length])
        try:
            np.testing.assert_array_equal(read(path), expected)
        except InputError as error:
            assert name in str(error) and "report" not in str(error)
            refused += 1
    assert refused > 25


def test_deflated_dicom_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(pydicom, "dcmread", lambda *_, **__: pytest.fail("unpacked"))
    with pytest.raises(InputError, match="1,600,000,000 pixels"):
        read(deflated(tmp_path / "a.dcm", Rows=40_000, Columns=40_000))
    monkeypatch.setattr(dicom_format, "MAX_BYTES", 500)
    with pytest.raises(InputError, match="limit of 500 bytes"):
        read(deflated(tmp_path / "a.dcm"))


@pytest.mark.parametrize("compress", [True, False])
def test_an_old_matlab_file_is_measured_before_it_is_unpacked(tmp_path, monkeypatch, compress):
    figshare(path := tmp_path / "a.mat", compress)
    monkeypatch.setattr(limits, "MAX_STRUCT_BYTES", 2_000)
    assert len(read(path)) == 1  # The larger variable beside it is never read.
    monkeypatch.setattr(scipy.io, "loadmat", lambda *_, **__: pytest.fail("unpacked"))
    monkeypatch.setattr(limits, "MAX_STRUCT_BYTES", 500)
    with pytest.raises(InputError, match="limit of 500"):
        read(path)
    monkeypatch.setattr(limits, "MAX_BYTES", 70_000)
    with pytest.raises(InputError, match="bytes once unpacked"):
        load_table(path)


def test_a_vast_array_is_refused_by_its_header(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.npz", "w") as archive, archive.open("X.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(member, header)
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_dataset("X", (400_000_000, 1), "f8", chunks=(100, 1))
    for name in ("t.npz", "t.h5"):
        with pytest.raises(InputError, match="past the limit"):
            load_table(tmp_path / name)


def test_a_table_cut_inside_a_row_says_so(tmp_path):
    path = tmp_path / "t.csv"
    for rows, cut in [("q,3,4\np,5", True), ("q,3\np,5", False), ("q,3,4\np,5,", False)]:
        path.write_text(f"label,a,b\np,1,2\nq,2,1\n{rows}")
        assert any("line 5, lacks cells" in note for note in load_table(path).notes) is cut
