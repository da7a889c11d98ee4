"""Fitting the head on a GPU: the same NumPy code, given CuPy's arrays."""

from types import ModuleType

import numpy as np

from featurelab.extractors.attention.maps import StoredMaps
from featurelab.extractors.attention.pooling import Records
from featurelab.extractors.runtimes.driver import device_arrays

_SENT_ROWS = 256


def gpu_arrays(maps: StoredMaps) -> ModuleType | None:
    """Return CuPy, if it is installed and these maps' network runs on a GPU."""
    return device_arrays() if maps.extraction.runs_in == "cuda" else None


class DeviceMaps:
    """Some stored maps on a device. They are sent once if they fit in `room` bytes."""

    def __init__(self, maps: StoredMaps, rows: np.ndarray, arrays: ModuleType, room: int) -> None:
        self._maps, self._arrays, self._kept = maps, arrays, None
        if len(rows) * maps.extraction.record.itemsize <= room:
            self._places = np.zeros(rows.max() + 1, np.intp)
            self._places[rows] = np.arange(len(rows))
            parts = np.split(rows, range(_SENT_ROWS, len(rows), _SENT_ROWS))
            self._kept = arrays.concatenate([arrays.asarray(maps.rows(part)) for part in parts])

    def stages(self, numbers: np.ndarray) -> list[Records]:
        """Return what `StoredMaps.stages` does. A device has no arrays of records."""
        if self._kept is None:
            rows = self._arrays.asarray(self._maps.rows(numbers))
        else:
            rows = self._kept[self._places[numbers]]
        return [
            {name: _field(rows, start + offset, kind) for name, kind, offset in _fields(stage)}
            for _, stage, start in _fields(self._maps.extraction.record)
        ]


def _fields(record: np.dtype) -> list[tuple[str, np.dtype, int]]:
    return [(name, field[0], field[1]) for name, field in (record.fields or {}).items()]


def _field(rows: np.ndarray, start: int, kind: np.dtype) -> np.ndarray:
    return rows[:, start : start + kind.itemsize].copy().view(kind.base).reshape(-1, *kind.shape)
