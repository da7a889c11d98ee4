import numpy as np
import pytest
from scipy.linalg import cho_factor, cho_solve

from featurelab.base.cholesky import solve_positive


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("size", "count"), [(1, 1), (7, 30), (90, 3)])
def test_the_solution_is_scipys(size, count, order, dtype):
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(2 * size, size)), rng.normal(size=(size, count))
    matrix, given = np.array(rows.T @ rows + np.eye(size), dtype, order=order), targets.copy()
    expected = cho_solve(cho_factor(matrix, lower=True), targets.astype(dtype))
    solved = solve_positive(matrix, targets)
    assert solved.dtype == dtype
    np.testing.assert_allclose(solved, expected, atol=100 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(targets, given)


def test_a_system_that_it_cannot_solve_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        solve_positive(-np.eye(3), np.ones((3, 1)))
    with pytest.raises(ValueError, match="shape"):
        solve_positive(np.eye(3), np.ones((4, 1)))
