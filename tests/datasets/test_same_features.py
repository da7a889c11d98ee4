import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

from featurelab.datasets import find_images
from featurelab.datasets.scans.formats import decode
from featurelab.extractors import CNNExtractor
from tests.datasets.scans import dicom, nifti, save, write


def test_one_slice_gives_the_same_features_in_every_form(shared, tmp_path):
    deep = decode(shared / "data/formats/mat/1.mat")[0].astype(np.uint16)
    shallow = np.rint(deep / deep.max() * 255).astype(np.uint8)
    for folder, values, top in ((tmp_path / "16", deep, 4095), (tmp_path / "8", shallow, 255)):
        save(folder / "a.png", values)
        save(folder / "a.tif", values)
        write(folder / "a.dcm", dicom(top - values, "MONOCHROME1"))
        turned = nifti(values[None]).as_reoriented(np.array([[2, -1], [0, -1], [1, 1]]))
        turned.to_filename(folder / "a.nii.gz")
    features = CNNExtractor("efficientnet_b0").fit_transform(find_images(tmp_path).images)
    cosines = cosine_similarity(features)
    assert cosines.shape == (8, 8)
    assert min(cosines[:4, :4].min(), cosines[4:, 4:].min()) >= 0.99
    assert cosines.min() >= 0.9
