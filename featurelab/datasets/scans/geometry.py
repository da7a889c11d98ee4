"""Where a volume's voxels lie in the patient, and the one way in which volumes are laid out.

Every format ends here, so a scan gives the same slices however it was saved. Axes are swapped and
reversed to the nearest of the patient's, and never interpolated. nibabel is imported late, since
pictures don't need it.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

# For each stored axis, the axis that it becomes and its direction: nibabel's "orientation".
Turn = tuple[tuple[int, int], ...]
NO_TURN: Turn = ((0, 1), (1, 1), (2, 1))
LPS_TO_RAS = np.array([-1.0, -1.0, 1.0])

# Where slices, rows and columns run, as a radiologist views them.
_VIEWS = {"sagittal": "LIP", "coronal": "PIL", "axial": "SPL"}
_THICK = 2.5  # A slice's thickness over a pixel's width.
_SLAB = 4  # A volume's width over its depth.
_ROUNDING = 1.001  # Formats keep spacings to different precisions.
# A turn of 0.05 degrees, so that a scan at exactly 45 degrees goes one way however it is stored.
_TIE_BREAK = np.eye(4) + 1e-4 * np.array([[0, 3, 5, 0], [-3, 0, 7, 0], [-5, -7, 0, 0], [0] * 4])


@dataclass(frozen=True, eq=False)
class Grid:
    """The shape of a volume, and the affine from (slice, row, column) to RAS millimetres."""

    shape: tuple[int, ...]
    affine: np.ndarray

    def __post_init__(self) -> None:
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise ValueError("its header gives no valid spacing and orientation")

    @classmethod
    def from_steps(cls, shape: tuple[int, ...], steps: np.ndarray, origin: np.ndarray) -> Self:
        """Make a grid from the step to the next slice, row and column, one in each row."""
        return cls(shape, np.vstack([np.column_stack([*steps, origin]), [0, 0, 0, 1]]))

    @property
    def spacing(self) -> np.ndarray:
        """The millimetres between slices, rows and columns."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def aspect(self) -> float:
        """A pixel's height over its width."""
        return round(float(self.spacing[1] / self.spacing[2]), 5)

    @cached_property
    def orientation(self) -> np.ndarray:
        """The patient's nearest axis, and the direction along it, for each of the grid's."""
        from nibabel.orientations import io_orientation

        return io_orientation(_TIE_BREAK @ self.affine)

    def plane(self, across: int = 0) -> str:
        """Name the plane of the slices that lie across an axis."""
        return list(_VIEWS)[int(self.orientation[across, 0])]

    def thick_plane(self, slabs: bool = True) -> str:
        """Return the plane of a few thick slices or a thin slab, which can't be cut another way."""
        across = int(np.argmin(self.shape))
        shape, spacing = np.array(self.shape), self.spacing
        few = shape[across] <= np.delete(shape, across).min() / 2
        thick = spacing[across] * _ROUNDING >= _THICK * np.delete(spacing, across).max()
        extent = shape * spacing
        slab = slabs and _SLAB * extent[across] <= _ROUNDING * np.delete(extent, across).min()
        return self.plane(across) if shape[across] == 1 or (few and (thick or slab)) else ""

    def turn_to(self, plane: str) -> Turn:
        """Return the turn that gives slices in `plane`, in the standard order and way up."""
        from nibabel.orientations import axcodes2ornt, ornt_transform

        turn = ornt_transform(self.orientation, axcodes2ornt(_VIEWS[plane]))
        return tuple((int(axis), int(direction)) for axis, direction in turn)

    def turned(self, turn: Turn) -> "Grid":
        """Return the grid of `turn_values(values, turn)`."""
        if turn == NO_TURN:
            return self
        from nibabel.orientations import inv_ornt_aff

        shape = tuple(self.shape[axis] for axis in np.argsort([axis for axis, _ in turn]))
        return Grid(shape, self.affine @ inv_ornt_aff(np.array(turn), self.shape))

    def share_inside(self, other: "Grid") -> float:
        """Return about what share of this grid's box lies inside that of `other`."""
        corners = np.array([*product(*((-0.5, side - 0.5) for side in self.shape), [1])])
        places = (corners @ (np.linalg.inv(other.affine) @ self.affine).T)[:, :3] + 0.5
        inside = np.ptp(places.clip(0, other.shape), axis=0)
        return float(np.prod(inside / np.ptp(places, axis=0)))


def turn_values(values: np.ndarray, turn: Turn) -> np.ndarray:
    """Return a view of (slices, rows, columns[, channels]) with its axes swapped and reversed."""
    if turn == NO_TURN:
        return values
    from nibabel.orientations import apply_orientation

    return apply_orientation(values, np.array(turn))


def resample(marked: np.ndarray, grid: Grid, onto: Grid) -> np.ndarray:
    """Give each voxel of `onto` the nearest voxel of a boolean volume, or False outside it."""
    if (to_voxel := _mapping(grid, onto)) is None:
        return marked
    from scipy.ndimage import affine_transform

    return affine_transform(marked, to_voxel, None, onto.shape, order=0, mode="grid-constant")


def interpolate(values: np.ndarray, grid: Grid, onto: Grid, slices: slice) -> np.ndarray:
    """Return some slices of `onto`, linearly interpolated, and darkest outside the volume."""
    if (to_voxel := _mapping(grid, onto)) is None:
        return values[slices]
    from scipy.ndimage import affine_transform

    to_voxel[:, 3] += slices.start * to_voxel[:, 0]
    shape, darkest = (slices.stop - slices.start, *onto.shape[1:]), float(values.min())
    return affine_transform(values, to_voxel, None, shape, np.float32, 1, "grid-constant", darkest)


def _mapping(grid: Grid, onto: Grid) -> np.ndarray | None:
    """Return the affine from the voxels of `onto` to those of `grid`, or None if they are one."""
    to_voxel = np.linalg.inv(grid.affine) @ onto.affine
    same = grid.shape == onto.shape and np.allclose(to_voxel, np.eye(4), atol=1e-3)
    return None if same else to_voxel
