import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import adjusted_rand_score

from featurelab import FeaturelabWarning, load_images
from featurelab.datasets import make_phantoms, read_pixels
from featurelab.datasets.copies import links, neighbours, relatives
from featurelab.datasets.copies.links import CERTAIN, Links
from featurelab.datasets.copies.sets import DisjointSets
from featurelab.datasets.copies.thumbnails import unit_rows
from featurelab.evaluation import audit
from tests.datasets.scans import picture, save

pytestmark = pytest.mark.filterwarnings("ignore::featurelab.FeaturelabWarning")


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    """Four neighbouring slices of each of 18 people."""
    data = load_images(make_phantoms(tmp_path_factory.mktemp("heads"), 18, 6, size=96))
    order = np.argsort(data.patients, kind="stable")
    pixels = np.stack([read_pixels(image) for image in data.images[order]])
    return pixels.reshape(18, 6, 96, 96)[:, 1:5]


def unnamed(folder, pictures, **options):
    """Load pictures whose names say nothing, in their given order."""
    for number, pixels in enumerate(pictures):
        save(folder / f"{number:03}.png", np.asarray(pixels))
    return load_images(folder, classes="none", **options)


def test_slices_of_one_person_are_grouped_and_called_inferred(tmp_path, heads):
    order = np.random.default_rng(0).permutation(72)
    with pytest.warns(FeaturelabWarning, match="18 groups of up to 4 were inferred.*inflated"):
        data = unnamed(tmp_path, heads.reshape(72, 96, 96)[order])
    assert data.group_source == "inferred" and data.patients is None
    assert adjusted_rand_score(data.groups, order // 4) == 1
    result = audit(data)
    assert (result.group_source, result.n_groups, result.n_largest_group) == ("inferred", 18, 4)
    assert "were inferred" in result.findings[0] and result.n_distinct == 72


def test_turned_shifted_cropped_and_mirrored_copies_join_their_source(tmp_path, heads):
    rng, pictures = np.random.default_rng(0), []
    for source in map(Image.fromarray, heads[:, 0]):
        turned = source.rotate(rng.uniform(20, 340), Image.Resampling.BILINEAR)
        shifted = source.rotate(0, translate=(5, -4)).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        pictures += [source, turned, shifted, source.crop((8, 2, 90, 92)).resize((120, 120))]
    groups = unnamed(tmp_path, pictures).groups.reshape(18, 4)
    assert (groups == groups[:, :1]).all() and len(np.unique(groups)) >= 12


@pytest.mark.parametrize("count", [1, 2, 5, 18])
def test_unrelated_images_stay_apart(tmp_path, heads, count):
    assert len(set(unnamed(tmp_path / "heads", heads[:count, 0]).groups)) == count
    # These share an outline exactly, and have little else to differ in.
    discs = [picture(seed) for seed in range(4 * count)]
    assert len(set(unnamed(tmp_path / "discs", discs).groups)) == 4 * count


def test_pictures_that_are_no_heads_load(tmp_path):
    stripes = np.tile(np.arange(64) // 4 % 2 * 255, (64, 1)).astype(np.uint8)
    noise = np.random.default_rng(0).integers(0, 256, (3, 64, 64), dtype=np.uint8)
    odd = [stripes, stripes[:1], np.full((9, 9), 255, np.uint8), np.zeros((1, 1), np.uint8), *noise]
    with np.errstate(all="raise", under="ignore"):
        assert len(set(unnamed(tmp_path, odd).groups[-3:])) == 3


def test_a_blind_set_is_searched_for_relatives(tmp_path, heads):
    data = unnamed(tmp_path / "data", heads[:12, :3].reshape(-1, 96, 96))
    turned = Image.fromarray(heads[0, 0]).rotate(25, Image.Resampling.BILINEAR)
    test = unnamed(tmp_path / "test", [turned, *heads[1:9, 3], *heads[12:, 0]])
    assert audit(data, test).test_in_train.tolist() == [True] * 9 + [False] * 6


def test_a_clean_given_split_stays_clean(tmp_path, heads):
    for number, pixels in enumerate(heads.reshape(72, 96, 96)):
        save(tmp_path / f"{'train' if number < 48 else 'test'}/{number}.png", pixels)
    assert audit(load_images(tmp_path, classes="none")).n_test_in_train == 0
    for number in range(0, 48, 4):
        shutil.move(tmp_path / f"train/{number}.png", tmp_path / "test")
    assert audit(load_images(tmp_path, classes="none")).n_test_in_train == 12


def test_a_store_keeps_the_links(tmp_path, heads, monkeypatch):
    first = unnamed(tmp_path / "data", heads[:6].reshape(-1, 96, 96), store=tmp_path / "store")
    monkeypatch.setattr(links, "_find_links", None)
    again = load_images(tmp_path / "data", classes="none", store=tmp_path / "store")
    assert again.groups.tolist() == first.groups.tolist() and len(set(first.groups)) == 6


def test_a_chain_of_links_makes_no_giant():
    rows, sets = np.arange(1000), DisjointSets(1000)
    likeness = np.random.default_rng(0).uniform(CERTAIN, 0.9, 999)
    relatives.join_relatives(sets, Links(rows[:-1], rows[1:], likeness), rows, 0 * rows)
    assert 50 < np.bincount(sets.labels()).max() <= 100


@pytest.mark.parametrize(("comparisons", "least_found"), [(4096, 1), (512, 0.95)])
def test_nearest_finds_what_comparing_every_pair_does(monkeypatch, comparisons, least_found):
    monkeypatch.setattr(neighbours, "_COMPARISONS", comparisons)
    rng, labels = np.random.default_rng(0), np.arange(3000) // 2
    vectors = rng.normal(size=(500, 20)).repeat(6, axis=0) + rng.normal(0, 0.2, (3000, 20))
    vectors = unit_rows(vectors).astype(np.float32)
    cosines = np.where(labels[:, None] == labels, -1, vectors @ vectors.T)
    rows, found = neighbours.nearest(vectors, labels, 3)
    np.testing.assert_allclose(found, np.take_along_axis(cosines, rows, axis=1), atol=1e-5)
    assert (found.min(axis=1) > np.sort(cosines)[:, -3] - 1e-5).mean() >= least_found
    pairs = sum(len(a) * len(b) for a, b in neighbours.near_blocks(vectors, comparisons))
    assert pairs <= 3000 * 1.5 * comparisons


def test_real_slices_are_grouped_with_and_without_their_ids(shared, tmp_path):
    for folder in sorted((shared / "data/lgg").glob("TCGA_*"))[::8]:
        (tmp_path / folder.name).symlink_to(folder)
    known = load_images(tmp_path, classes="tumour")
    assert known.group_source == "paths" and len(set(known.groups)) == 14
    hidden = load_images(tmp_path, classes="tumour", patients="none")
    groups = dict(zip(hidden.files, hidden.groups, strict=True))
    tumours = known.target == "tumour"
    found = [groups[name] for name in known.files[tumours]]
    assert adjusted_rand_score(found, known.patients[tumours]) > 0.8
