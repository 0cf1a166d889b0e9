"""The rival: the MMD permutation test in NumPy, written to spend its time in BLAS.

One matrix product gives the distances and another evaluates all permutations. It has fast_mmd's
defaults, needs 8 N² bytes and more, and is accurate to about 1e-8.
"""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import squareform


def numpy_mmd_test(x, y, n_permutations=999, seed=0):
    """Return the unbiased MMD² and its p-value, for 2-D arrays or CSR matrices."""
    kernel = _kernel_without_diagonal(x, y)
    m, n = x.shape[0], y.shape[0]
    marks = np.tile(np.repeat([1.0, 0.0], [m, n]), (1 + n_permutations, 1))
    shuffled = marks[1:]
    np.random.default_rng(seed).permuted(shuffled, axis=1, out=shuffled)

    margins = kernel.sum(axis=0)
    within_x = np.einsum("ij,ij->i", marks @ kernel, marks)
    between = marks @ margins - within_x
    within_y = margins.sum() - 2 * between - within_x
    null = within_x / (m * m - m) + within_y / (n * n - n) - between * (2 / (m * n))
    return float(null[0]), np.count_nonzero(null >= null[0]) / len(null)


def _kernel_without_diagonal(x, y):
    # One N × N buffer holds the products, then the squared distances, then the kernel.
    if sparse.issparse(x):
        rows = sparse.vstack((x, y), format="csr")
        matrix = (rows @ rows.T).toarray()
    else:
        rows = np.concatenate((x, y))
        matrix = rows @ rows.T
    squares = np.diag(matrix).copy()
    matrix *= -2
    matrix += squares
    matrix += squares[:, np.newaxis]
    upper = squareform(matrix, checks=False)
    median = np.median(upper[upper > squares.max() * 1e-12], overwrite_input=True)
    matrix *= -1 / (2 * median)
    np.exp(matrix, out=matrix)
    np.fill_diagonal(matrix, 0)
    return matrix
