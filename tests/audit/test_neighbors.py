import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fast_mmd._audit.neighborhood import Reference
from fast_mmd._neighbors import NeighborSearch


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("n", [2, 30, 700])
def test_tied_rows_come_in_their_own_order(container, metric, n):
    points = np.random.default_rng(0).integers(3, size=(700, 3)).astype(float)
    expected = cdist(points[:1], points, metric)[0].argsort(kind="stable")[:n]
    found = NeighborSearch(container(points), metric).nearest(container(points[:1]), n)
    np.testing.assert_array_equal(found, expected)


def test_only_one_row_identical_to_the_instance_is_left_out():
    points = np.array([[5.0], [0], [0], [1], [2]])
    reference = Reference(None, points, points, digests=np.array([9, 7, 7, 8, 6], dtype=np.uint64))
    assert reference.neighbors(points[1:2], 3, np.uint64(7)).tolist() == [2, 3, 4]
    assert reference.neighbors(points[1:2], 3, np.uint64(1)).tolist() == [1, 2, 3]


def test_rows_far_from_the_origin_have_their_true_neighbors():
    offsets = np.random.default_rng(0).permutation(200).reshape(100, 2).astype(float)
    timestamps = 1.7e12 + offsets
    expected = cdist(offsets[:1], offsets)[0].argsort(kind="stable")[:20]
    np.testing.assert_array_equal(NeighborSearch(timestamps).nearest(timestamps[:1], 20), expected)
