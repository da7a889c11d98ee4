"""Features of the intensities in a region, by IBSI's definitions where it has them."""

import numpy as np
from scipy.special import entr
from skimage.feature import graycomatrix, local_binary_pattern

Measures = dict[str, float]

_DIRECTIONS = np.arange(4) * np.pi / 4
_NEIGHBOURS = 8
_LBP_LEVELS = 256


def discretise(values: np.ndarray, bins: int) -> np.ndarray:
    """Number values from 1 to `bins`, in equal steps from the least to the greatest."""
    low, span = values.min(), np.ptp(values) or 1
    return np.minimum(bins * (values - low) // span + 1, bins).astype(np.uint8)


def first_order(values: np.ndarray, bins: int) -> Measures:
    """Describe the distribution of a region's values."""
    low, p10, p25, median, p75, p90, high = np.percentile(values, (0, 10, 25, 50, 75, 90, 100))
    offsets = values - values.mean()
    squares = offsets * offsets
    variance = squares.mean() if high > low else 0.0
    middle = values[(p10 <= values) & (values <= p90)]
    shares = np.bincount(discretise(values, bins)) / len(values)
    return {
        "mean": values.mean(),
        "variance": variance,
        "skewness": variance and (squares * offsets).mean() / variance**1.5,
        "kurtosis": variance and (squares * squares).mean() / variance**2 - 3,
        "median": median,
        "minimum": low,
        "percentile_10": p10,
        "percentile_90": p90,
        "maximum": high,
        "interquartile_range": p75 - p25,
        "range": high - low,
        "mean_absolute_deviation": np.abs(offsets).mean(),
        "robust_mean_absolute_deviation": len(middle) and np.abs(middle - middle.mean()).mean(),
        "median_absolute_deviation": np.abs(values - median).mean(),
        "energy": values @ values,
        "root_mean_square": np.sqrt(values @ values / len(values)),
        "entropy": _entropy(shares),
        "uniformity": shares @ shares,
    }


def cooccurrences(values: np.ndarray, inside: np.ndarray, bins: int) -> np.ndarray:
    """Count neighbours' levels within slices, over all slices, directions and both orders."""
    levels = np.zeros((len(values), values.shape[1] + 1, values.shape[2]), np.uint8)
    levels[:, :-1][inside] = discretise(values[inside], bins)
    # The slices lie one below another, with an empty row between. Level 0 is outside.
    strip = levels.reshape(-1, levels.shape[2])
    return graycomatrix(strip, [1], _DIRECTIONS, bins + 1, symmetric=True)[1:, 1:].sum(axis=(2, 3))


def glcm(counts: np.ndarray) -> Measures:
    """Describe a symmetric co-occurrence matrix. An empty one counts as a flat region's."""
    bins = len(counts)
    p = counts / counts.sum() if counts.any() else np.diag(np.arange(bins) == 0).astype(float)
    i, j = np.indices(p.shape) + 1
    gap, marginal = np.abs(i - j), p.sum(axis=1)

    def expect(values: np.ndarray) -> float:
        return float((p * values).sum())

    mean, mean_gap = expect(i), expect(gap)
    variance, joint, single = expect((i - mean) ** 2), _entropy(p), _entropy(marginal)
    cluster = i + j - 2 * mean
    information = max(2 * single - joint, 0)
    return {
        "joint_maximum": p.max(),
        "joint_average": mean,
        "joint_variance": variance,
        "joint_entropy": joint,
        "difference_variance": expect((gap - mean_gap) ** 2),
        "difference_entropy": _entropy(np.bincount(gap.ravel(), p.ravel())),
        "sum_entropy": _entropy(np.bincount((i + j).ravel(), p.ravel())),
        "angular_second_moment": expect(p),
        "contrast": expect(gap**2),
        "dissimilarity": mean_gap,
        "inverse_difference": expect(1 / (1 + gap)),
        "inverse_difference_normalised": expect(1 / (1 + gap / bins)),
        "inverse_difference_moment": expect(1 / (1 + gap**2)),
        "inverse_difference_moment_normalised": expect(1 / (1 + (gap / bins) ** 2)),
        "inverse_variance": expect((gap > 0) / np.maximum(gap, 1) ** 2),
        "correlation": expect((i - mean) * (j - mean)) / variance if variance else 1.0,
        "autocorrelation": expect(i * j),
        "cluster_tendency": expect(cluster**2),
        "cluster_shade": expect(cluster**3),
        "cluster_prominence": expect(cluster**4),
        "information_correlation_1": single and -information / single,
        "information_correlation_2": np.sqrt(1 - np.exp(-2 * information)),
    }


def binary_patterns(values: np.ndarray, inside: np.ndarray) -> Measures:
    """Return the share of a region's pixels with each rotation-invariant uniform pattern."""
    counts, low = np.zeros(_NEIGHBOURS + 2), values.min()
    # Whole numbers, since rounding errors would otherwise decide between equal neighbours.
    levels = np.rint((values - low) * ((_LBP_LEVELS - 1) / (np.ptp(values) or 1))).astype(np.uint8)
    for plane, marked in zip(levels, inside, strict=True):
        if marked.any():
            patterns = local_binary_pattern(plane, _NEIGHBOURS, 1, "uniform")[marked]
            counts += np.bincount(patterns.astype(int), minlength=len(counts))
    names = [*(f"uniform_{n}" for n in range(_NEIGHBOURS + 1)), "other"]
    return dict(zip(names, counts / counts.sum(), strict=True))


def _entropy(shares: np.ndarray) -> float:
    return float(entr(shares).sum() / np.log(2))
