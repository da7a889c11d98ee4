import errno
import resource
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from featurelab.base.cache.pieces import PieceStore

KEYS = st.lists(st.text("abcé脳", min_size=1, max_size=2), max_size=8)


def rows_of(keys):
    return np.array([[sum(k.encode()), len(k), ord(k[0])] for k in keys], "f4").reshape(-1, 3)


def read(store, keys):
    out = np.full((len(keys), 3), -1, "f4")
    found = store.read(keys, out)
    np.testing.assert_array_equal(out, np.where(found[:, None], rows_of(keys), -1))
    return found.tolist()


@given(st.lists(KEYS, max_size=4), KEYS)
def test_a_reader_sees_what_other_writers_add(tmp_path_factory, writes, wanted):
    folder = tmp_path_factory.mktemp("store") / "rows"
    reader, stored = PieceStore(folder), set()
    for keys in [[], *writes]:
        PieceStore(folder).write(keys, rows_of(keys))
        stored.update(keys)
        assert read(reader, wanted) == [key in stored for key in wanted]


def test_damage_anywhere_costs_only_that_piece(tmp_path):
    PieceStore(tmp_path).write(["a", "b"], rows_of("ab"))
    (piece,) = tmp_path.iterdir()
    whole = piece.read_bytes()
    PieceStore(tmp_path).write(["c"], rows_of("c"))
    lost = 0
    for at in range(0, len(whole), 11):
        flipped = whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :]
        for damaged in (flipped, whole[:at], whole[:at].ljust(len(whole), b"\0")):
            piece.write_bytes(damaged)
            found = read(PieceStore(tmp_path), ["a", "b", "c"])
            assert found[2]
            lost += not all(found)
    assert lost > len(whole) // 11


def test_a_piece_is_verified_again_once_it_has_changed(tmp_path):
    PieceStore(tmp_path).write(["a", "b"], rows_of("ab"))
    assert PieceStore(tmp_path).holds(["b"]) and not PieceStore(tmp_path).holds(["b", "c"])
    (piece,), (place,) = tmp_path.iterdir(), PieceStore(tmp_path).locate(["b"])
    content = bytearray(piece.read_bytes())
    content[place.offset] ^= 1
    time.sleep(0.02)  # A file's time moves in ticks.
    piece.write_bytes(content)
    assert not PieceStore(tmp_path).holds(["b"]) and not piece.exists()


def test_a_full_disk_leaves_earlier_pieces_and_no_litter(tmp_path, monkeypatch):
    store = PieceStore(tmp_path)
    store.write(["a"], rows_of("a"))

    def fill_up(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match=r"No space left.*Free some space"):
        store.write(["b"], rows_of("b"))
    assert len(list(tmp_path.iterdir())) == 1
    assert read(store, ["a", "b"]) == [True, False]


def test_a_piece_that_the_system_will_not_open_is_kept(tmp_path):
    PieceStore(tmp_path).write(["a"], rows_of("a"))
    store, limits = PieceStore(tmp_path), resource.getrlimit(resource.RLIMIT_NOFILE)
    assert read(store, ["a"]) == [True]
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        found = store.read(["a"], np.empty((1, 3), "f4"))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not found.any()
    assert read(PieceStore(tmp_path), ["a"]) == [True]


@given(
    st.data(),
    hnp.arrays(hnp.floating_dtypes() | hnp.integer_dtypes(), hnp.array_shapes(min_dims=2)),
)
def test_rows_of_any_type_come_back_bit_for_bit_in_any_order(tmp_path_factory, data, rows):
    store, keys = PieceStore(tmp_path_factory.mktemp("store")), np.arange(len(rows)).astype(str)
    cut = data.draw(st.integers(0, len(rows)))
    store.write(keys[cut:], rows[cut:])
    store.write(keys[:cut], rows[:cut])
    wanted = data.draw(st.lists(st.integers(0, len(rows) - 1), min_size=1))
    out = np.zeros_like(rows[wanted])
    assert store.read(keys[wanted], out).all()
    assert out.tobytes() == rows[wanted].tobytes()
