"""Finding copies that were turned, shifted, cropped or mirrored.

Rings drawn round each head describe it in a way that no such move changes, which proposes pairs.
One of a pair is then laid over the other, and their detail is compared.
"""

import numpy as np

from featurelab.base.threads import limit_threads, worker_threads
from featurelab.datasets.copies.neighbours import nearest
from featurelab.datasets.copies.sets import DisjointSets
from featurelab.datasets.copies.thumbnails import (
    blur,
    head_mask,
    in_tiles,
    local_contrast,
    unit_rows,
    whitened,
)

_RINGS = np.linspace(0.12, 1.05, 10, dtype=np.float32)
_ANGLES, _HARMONICS = 48, 14
_DIMENSIONS, _RIDGE = 192, 1 / 300
_CANDIDATES, _MAX_TRIES, _MAX_MISSES = 12, 5, 2
_STEPS = ((1.5, 2, 4), (0.7, 1, 3))  # Blur, pixels between samples, and iterations.
# The least agreement of two copies, by the pixels compared. The tips of any two heads are alike.
_PIXELS, _AGREEMENT = (90, 180), (0.94, 0.88)
_TILTS = np.radians(np.arange(-36, 37), dtype=np.float32)
_USUAL_RADIUS = 13  # Of a head, in pixels.
_BATCH = 64


def find_moved_copies(thumbnails: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return pairs of rows, in two columns, that have different labels and show one picture.

    Each image is laid over the likeliest others, for as long as it finds copies among them.
    """
    frames = in_tiles(_head_frames, thumbnails)
    harmonics, radii = in_tiles(_ring_harmonics, thumbnails, frames), _radii(frames)

    def compare(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # The smaller head is the fixed one, since a larger can be shrunk to match it.
        swap = radii[first] > radii[second]
        a, b = np.where(swap, second, first), np.where(swap, first, second)
        warps = frames[b] @ _best_turns(harmonics[a], harmonics[b]) @ np.linalg.inv(frames[a])
        fixed, scale = thumbnails[a], radii[b] / radii[a]
        moving = blur(thumbnails[b].astype(np.float32), 0.45 * np.sqrt(scale**2 - 1))
        warps = _align(local_contrast(fixed), local_contrast(moving, scale), warps, scale)
        return _are_copies(fixed, moving, warps)

    candidates = _candidates(harmonics, labels)
    sets, rows = DisjointSets.sharing(labels.tolist()), np.arange(len(labels))
    misses, found = np.zeros(len(rows), int), []
    with limit_threads(1), worker_threads() as pool:
        for _ in range(_MAX_TRIES):
            known = sets.labels()
            untried = known[candidates] != known[:, None]
            first = np.flatnonzero(untried.any(axis=1) & (misses < _MAX_MISSES))
            place = untried[first].argmax(axis=1)
            second = candidates[first, place]
            candidates[first, place] = first
            cuts = range(_BATCH, len(first), _BATCH)
            batches = np.split(first, cuts), np.split(second, cuts)
            same = np.concatenate([*pool.map(compare, *batches)])
            sets.join(first[same], second[same])
            misses[first[~same]] += 1
            found.append(np.column_stack([first, second])[same])
    return np.concatenate(found)


def upright(thumbnails: np.ndarray) -> np.ndarray:
    """Redraw each head in the middle, at one size, and at the tilt that makes it most symmetric."""
    frames, size = _head_frames(thumbnails), thumbnails.shape[1]
    squares = (_ring_harmonics(thumbnails, frames) ** 2).sum(axis=1)
    symmetry = squares @ np.exp(1j * np.outer(np.arange(_HARMONICS), np.pi + 2 * _TILTS))
    tilt = _TILTS[symmetry.real.argmax(axis=1)]
    turns = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
    turns *= _radii(frames) / _USUAL_RADIUS
    places = turns.transpose(2, 0, 1) @ (_grid(size, 1)[:2] - (size - 1) / 2) + frames[:, :2, 2:]
    redrawn = _sample(thumbnails.astype(np.float32), places)
    return redrawn.round().astype(np.uint8).reshape(thumbnails.shape)


def _candidates(harmonics: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return for each image the rows whose rings are most like its own, best first."""
    vectors = whitened(_invariants, harmonics, _RIDGE * len(labels), _DIMENSIONS, centre=True)
    rows, scores = nearest(vectors, labels, _CANDIDATES)
    for column in range(_CANDIDATES):
        scores[:, column] += in_tiles(
            lambda first, others: _ring_agreement(first, harmonics[others]).max(axis=1),
            harmonics,
            rows[:, column],
        )
    return np.take_along_axis(rows, np.argsort(-scores, axis=1), axis=1)


def _invariants(harmonics: np.ndarray) -> np.ndarray:
    """Return each harmonic's strength, and how far it is in phase with nearby rings."""
    parts = [np.abs(harmonics)]
    for gap in (1, 2):
        product = harmonics[:, gap:] * harmonics[:, :-gap].conj()
        parts.append(product.real / np.sqrt(np.abs(product) + 1e-9))
    return np.concatenate(parts, axis=1)


def _sample(images: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Interpolate each image at its rows of y and of x. Outside, the edge goes on."""
    n, size = images.shape[:2]
    y, x = places.clip(0, size - 1.001).swapaxes(0, 1)
    top, left = np.floor(y), np.floor(x)
    y, x, flat = y - top, x - left, images.reshape(-1)
    at = (top * size + left).astype(np.intp) + np.arange(n)[:, None] * size**2
    a, b, c, d = (flat[step:].take(at) for step in (0, 1, size, size + 1))
    upper, lower = a + (b - a) * x, c + (d - c) * x
    return upper + (lower - upper) * y


def _head_frames(thumbnails: np.ndarray) -> np.ndarray:
    """Return for each head the 3 x 3 matrix that lays the unit disc over it."""
    size = thumbnails.shape[1]
    mask = head_mask(thumbnails).reshape(len(thumbnails), size**2) + np.float32(1e-4)
    y, x = np.indices((size, size), np.float32).reshape(2, -1)
    cy, cx, yy, xx, xy = (mask @ np.stack([y, x, y * y, x * x, x * y], 1)).T / mask.sum(1)
    covariance = np.array([[yy - cy * cy, xy - cx * cy], [xy - cx * cy, xx - cx * cx]]).T
    variances, axes = np.linalg.eigh(covariance)
    frames = np.tile(np.eye(3, dtype=np.float32), (len(mask), 1, 1))
    frames[:, :2, :2] = axes * 2 * np.sqrt(variances.clip(1))[:, None] @ axes.mT
    frames[:, :2, 2] = np.stack([cy, cx], 1)
    return frames


def _radii(frames: np.ndarray) -> np.ndarray:
    return np.sqrt(np.linalg.det(frames))


def _ring_harmonics(thumbnails: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return the Fourier series of rings round each head. Turning it changes only their phases."""
    points = np.outer(_RINGS, np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)).ravel()
    places = frames[:, :2] @ np.array([points.imag, points.real, np.ones(len(points))], np.float32)
    scale = (_radii(frames) / _USUAL_RADIUS).clip(0.5)
    detail = blur(local_contrast(thumbnails, scale), 0.7 * scale)
    rings = _sample(detail, places).reshape(-1, len(_RINGS), _ANGLES)
    harmonics = np.fft.rfft(rings * np.sqrt(_RINGS)[:, None])[..., :_HARMONICS]
    return harmonics / (np.linalg.norm(harmonics, axis=(1, 2), keepdims=True) + 1e-9)


def _ring_agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Correlate each pair's rings at every angle, and then at every angle when mirrored."""
    spectra = np.stack([(first.conj() * second).sum(1), (first * second).sum(1)], 1)
    return np.fft.irfft(spectra, _ANGLES).reshape(len(first), 2 * _ANGLES) * (_ANGLES / 2)


def _best_turns(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 turn or mirroring at which each pair's rings agree best."""
    mirrored, step = np.divmod(_ring_agreement(first, second).argmax(1), _ANGLES)
    cos, sin = np.cos(2 * np.pi * step / _ANGLES), np.sin(2 * np.pi * step / _ANGLES)
    sign, zero = 1 - 2 * mirrored, np.zeros(len(first))
    turns = np.array([[sign * cos, sin, zero], [-sign * sin, cos, zero], [zero, zero, zero + 1]])
    return turns.transpose(2, 0, 1).astype(np.float32)


def _align(
    fixed: np.ndarray, moving: np.ndarray, warps: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Refine the affine maps from `fixed`'s pixels to `moving`'s, by Lucas and Kanade's method."""
    n, size = fixed.shape[:2]
    for sigma, stride, iterations in _STEPS:
        target, source = blur(fixed, sigma), blur(moving, sigma * scale)
        points = _grid(size, stride)
        slopes = np.stack(np.gradient(target, axis=(1, 2)), 1)[..., ::stride, ::stride]
        count = points.shape[1]
        jacobian = (slopes.reshape(n, 2, 1, count) * points).reshape(n, 6, count)
        target = target[:, ::stride, ::stride].reshape(n, count)
        jacobian *= _in_frame(warps[:, :2] @ points, size)[:, None]
        # In double precision, or the damping would be lost on a picture of stripes.
        inverse = np.linalg.inv(jacobian @ jacobian.mT + 0.1 * np.eye(6)).astype(np.float32)
        for _ in range(iterations):
            error = _sample(source, warps[:, :2] @ points) - target
            change = (inverse @ (jacobian @ error[..., None])).reshape(-1, 2, 3)
            warps = warps - warps[:, :, :2] @ change
    return warps


def _are_copies(fixed: np.ndarray, moving: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Compare the detail that both show. The skull is left out, as any two can be made to fit."""
    size = fixed.shape[1]
    places = warps[:, :2] @ _grid(size, 1)
    in_frame = _in_frame(places, size).reshape(fixed.shape)
    inside = in_frame & (blur(head_mask(fixed).astype(np.float32), 1.5) > 0.93)
    laid = _sample(moving, places).reshape(fixed.shape)
    softened = blur(fixed.astype(np.float32), 0.45)  # Interpolation has blurred the other.
    a, b = local_contrast(softened), local_contrast(np.where(in_frame, laid, softened))
    scores = np.einsum("ij,ij->i", unit_rows(a * inside), unit_rows(b * inside))
    least = np.interp(inside.sum(axis=(1, 2)), _PIXELS, _AGREEMENT, left=np.inf)
    return np.asarray(scores > least)


def _grid(size: int, stride: int) -> np.ndarray:
    y, x = np.indices((size, size), np.float32)[:, ::stride, ::stride].reshape(2, -1)
    return np.stack([y, x, np.ones_like(y)])


def _in_frame(places: np.ndarray, size: int) -> np.ndarray:
    return np.asarray(((places > 0.5) & (places < size - 1.5)).all(axis=1))
