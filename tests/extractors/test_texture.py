from itertools import product

import numpy as np
import pytest
from scipy import stats
from skimage.feature import graycoprops, local_binary_pattern

from featurelab import InputError
from featurelab.datasets.cohorts.regions import Region
from featurelab.extractors import TextureExtractor
from featurelab.extractors.texture import measures, shapes

RNG = np.random.default_rng(0)
VALUES = RNG.gamma(2, 30, (3, 7, 6))
INSIDE = RNG.random(VALUES.shape) < 0.7


def test_first_order_agrees_with_scipy():
    values = VALUES[INSIDE]
    found = measures.first_order(values, 8)
    wanted = {
        "variance": values.var(),
        "skewness": stats.skew(values),
        "kurtosis": stats.kurtosis(values),
        "interquartile_range": stats.iqr(values),
        "entropy": stats.entropy(np.histogram(values, 8)[0], base=2),
    }
    assert {name: found[name] for name in wanted} == pytest.approx(wanted)


def test_cooccurrences_count_only_neighbours_in_one_slice_and_inside_the_mask():
    levels = np.zeros(VALUES.shape, int)
    levels[INSIDE] = measures.discretise(VALUES[INSIDE], 5)
    wanted, voxels = np.zeros((5, 5)), list(map(tuple, np.argwhere(INSIDE)))
    for a, b in product(voxels, voxels):
        if a[0] == b[0] and max(abs(a[1] - b[1]), abs(a[2] - b[2])) == 1:
            wanted[levels[a] - 1, levels[b] - 1] += 1
    np.testing.assert_array_equal(measures.cooccurrences(VALUES, INSIDE, 5), wanted)

    found, matrix = measures.glcm(wanted), wanted[..., None, None]
    theirs = {"contrast": "contrast", "dissimilarity": "dissimilarity"}
    theirs |= {"inverse_difference_moment": "homogeneity", "angular_second_moment": "ASM"}
    for name, other in (theirs | {"correlation": "correlation"}).items():
        assert found[name] == pytest.approx(graycoprops(matrix, other).item())


def test_a_ball_has_a_balls_shape_whatever_the_spacing():
    z, y, x = np.ogrid[-12:13, -24:25, -24:25]
    found = shapes.shape((2 * z) ** 2 + y**2 + x**2 <= 20**2, (2, 1, 1))
    assert found["volume"] == pytest.approx(4 / 3 * np.pi * 20**3, rel=0.02)
    assert found["maximum_diameter"] == pytest.approx(41, abs=1.1)
    assert found["major_axis"] == pytest.approx(4 * 20 / 5**0.5, rel=0.02)
    assert min(found["flatness"], found["solidity"], found["sphericity"]) > 0.85


def test_position_is_measured_in_the_head():
    values, lesion = np.zeros((2, 40, 40)), np.zeros((2, 40, 40), bool)
    values[:, 10:30, 20:40], lesion[:, 10:20, 28:32] = 100, True
    found = shapes.position(Region(values, lesion, depth=(6, 8)))
    assert list(found.values()) == pytest.approx([0.75, -0.5, 0, 0, 0.1])


def test_pictures_are_described_whole_or_inside_their_masks(pictures, paths):
    extractor = TextureExtractor().set_output(transform="pandas")
    whole = extractor.fit_transform(paths)
    np.testing.assert_allclose(whole["first_order_mean"], pictures.mean((1, 2, 3)), rtol=1e-5)

    grey, mask = pictures[0, ..., 0].copy(), np.zeros((16, 16), np.uint8)
    grey[2, 3:5], mask[2:9, 3:12] = (0, 255), 255
    table = extractor.fit_transform([(grey, mask), (grey, None), (grey, 0 * mask)])
    assert table["first_order_mean"][0] == pytest.approx(grey[mask > 0].mean())
    assert table["lesion_shape_voxel_volume"][0] == 63
    patterns = local_binary_pattern(grey, 8, 1, "uniform")[mask > 0]
    assert table["lbp_other"][0] == pytest.approx(np.mean(patterns == 9))
    assert table[1:].isna().all(axis=None)


@pytest.mark.parametrize("side", [1, 2, 9])
def test_flat_and_tiny_regions_give_finite_features(side):
    mask = np.pad(np.ones((side, side), bool), 1)
    features = TextureExtractor(normalize=True).fit_transform(
        [(np.full(mask.shape, 7, "u1"), mask)]
    )
    assert np.isfinite(features).all()


@pytest.mark.parametrize(
    "options", [{"bins": 1}, {"bins": 999}, {"families": "glmc"}, {"families": ["shape"]}]
)
def test_bad_parameters_are_refused(pictures, options):
    with pytest.raises(InputError):
        TextureExtractor(**options).fit(pictures)
