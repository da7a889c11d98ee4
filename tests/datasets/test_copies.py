import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from featurelab import load_images
from featurelab.datasets import make_phantoms, read_pixels
from featurelab.datasets.copies import neighbours
from featurelab.datasets.copies import search as copies
from featurelab.datasets.copies.sets import DisjointSets
from featurelab.datasets.copies.signatures import signature
from tests.datasets.scans import picture, save, save_pictures


def make_thumbnail(pixels):
    return signature(pixels)["thumbnail"]


def are_copies(first, second):
    """Compare thumbnails pair by pair, with nothing shared between the pairs."""
    a, b = copies._edges(first), copies._edges(second)
    lengths = [np.sqrt((edges**2).sum(axis=(1, 2, 3))) for edges in (a, b)]
    sparse = np.maximum(copies._detail(first), copies._detail(second)) < copies._FULL_DETAIL
    least = np.where(sparse, copies._CONFIRM_CLOSELY, copies._CONFIRM)
    return copies._agree(a, lengths[0], b, lengths[1], least)


def components(size, first, second):
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
    return connected_components(graph)[1]


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1, max_size=40))
def test_sets_are_connected_components(pairs):
    first, second = np.transpose(pairs)
    sets = DisjointSets(30)
    sets.join(first, second)
    assert adjusted_rand_score(sets.find(np.arange(30)), components(30, first, second)) == 1


def test_the_search_finds_what_comparing_every_pair_does(monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK", 16)
    rng = np.random.default_rng(0)
    sources = rng.integers(0, 25, 70)
    pictures = [
        255 * (picture(seed, rng.choice([96, 200])) / 255) ** rng.uniform(0.8, 1.3)
        for seed in sources
    ]
    flips = rng.choice([1, -1], (70, 2))
    thumbnails = np.stack(
        [
            make_thumbnail(p.astype(np.uint8)[::a, ::b])
            for p, (a, b) in zip(pictures, flips, strict=True)
        ]
    )
    first, second = np.triu_indices(70, 1)
    same = np.any(
        [
            are_copies(thumbnails[first], thumbnails[second, ::a, ::b])
            for a in (1, -1)
            for b in (1, -1)
        ],
        axis=0,
    )
    pairs = copies.find_look_alikes(map(str, range(70)), thumbnails, np.arange(70))
    found = DisjointSets.linking(pairs, 70).labels()
    assert adjusted_rand_score(found, components(70, first[same], second[same])) == 1
    assert adjusted_rand_score(found, sources) == 1


def test_one_head_with_another_lesion_is_no_copy():
    first, second = picture(0, 128) // 2, picture(0, 128) // 2
    first[40:54, 40:54] = second[70:84, 60:74] = 255
    assert not are_copies(make_thumbnail(first)[None], make_thumbnail(second)[None])


def test_stored_pairs_serve_only_the_same_images(tmp_path, monkeypatch):
    thumbnails = np.stack([make_thumbnail(picture(seed, 64)) for seed in (0, 1, 0)])

    def find(volumes):
        return copies.find_look_alikes("abc", thumbnails, np.array(volumes), tmp_path).tolist()

    assert find([0, 1, 2]) == [[2, 0]]
    assert find([0, 1, 0]) == []
    (unwritable := tmp_path / "a file").touch()
    assert len(copies.find_look_alikes("abc", thumbnails, np.arange(3), unwritable)) == 1
    monkeypatch.setattr(copies, "_search", None)
    assert find([0, 1, 2]) == [[2, 0]]
    assert find([0, 1, 0]) == []


def test_a_shared_blank_picture_joins_no_patients(tmp_path):
    save_pictures(tmp_path, "a/p1/1.png", "a/p2/1.png", "b/p3/1.png")
    for folder in ("a/p1", "a/p2", "b/p3"):
        save(tmp_path / folder / "0.png", np.zeros((64, 64), np.uint8))
    assert len(set(load_images(tmp_path).groups)) == 3


def test_phantoms_are_repeatable_and_no_two_patients_are_joined(tmp_path):
    data = load_images(make_phantoms(tmp_path / "a", 30, 2, size=96))
    assert (data.groups == data.patients).all() and len(set(data.groups)) == 30
    assert len(set(zip(data.target, data.folds, strict=True))) == 15
    for seed, same in ((0, True), (1, False)):
        again = load_images(make_phantoms(tmp_path / str(seed), 3, 2, seed, size=96))
        assert np.array_equal(read_pixels(again.images[0]), read_pixels(data.images[0])) == same


def test_public_data(shared):
    figshare = load_images(shared / "data/figshare")
    assert (figshare.groups == figshare.patients).all()
    br35h = load_images(shared / "data/br35h")
    # No group has both labels, though the search never sees them.
    assert len(set(zip(br35h.groups, br35h.target, strict=True))) == len(set(br35h.groups)) < 1271
