"""Nearest-neighbor search that gives one answer, also where distances tie."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import VALID_METRICS, BallTree, NearestNeighbors

_MAX_DEFAULT_NEIGHBORS = 100
_SPARE_NEIGHBORS = 8
_EUCLIDEAN = ("euclidean", "l2", "minkowski")


def default_n_neighbors(n_rows: int) -> int:
    """Return a quarter of the rows, but at most 100 and at least the 2 that a test needs."""
    return max(2, min(_MAX_DEFAULT_NEIGHBORS, n_rows // 4))


def check_metric(metric: Any) -> None:
    """Refuse a metric that scikit-learn does not know."""
    known = [*VALID_METRICS["brute"], *VALID_METRICS["ball_tree"]]
    if not callable(metric) and (metric not in known or metric == "precomputed"):
        raise ValueError(
            "metric must be a function or a name that scikit-learn's NearestNeighbors accepts, "
            f"such as 'euclidean', 'cosine' or 'manhattan', not {metric!r}"
        )


class NeighborSearch:
    """An exact search among the dense or sparse rows of `points`."""

    def __init__(self, points: Any, metric: Any = "euclidean") -> None:
        self._n_points = points.shape[0]
        self._dense = not sparse.issparse(points)
        if self._dense and metric in _EUCLIDEAN:
            # One leaf is a scan by direct differences. "brute" expands the squares, which cancel
            # for rows far from the origin, such as timestamps.
            self._query = BallTree(points, leaf_size=self._n_points).query
        else:
            try:
                parameters = _fitted_parameters(points, metric) if self._dense else None
                is_brute = callable(metric) or metric in VALID_METRICS["brute"]
                algorithm = "brute" if is_brute else "ball_tree"
                index = NearestNeighbors(
                    algorithm=algorithm, metric=metric, metric_params=parameters, n_jobs=1
                )
                self._query = index.fit(points).kneighbors
                self._query(points[:1], 1)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"metric {metric!r} does not work on this embedding ({error}): "
                    "choose another, or pass an embed that suits it"
                ) from error

    def nearest(self, point: Any, n: int) -> np.ndarray:
        """Return the positions of the `n` rows nearest to the one-row `point`, nearest first.

        Ties go to the earlier row, so the answer for a smaller `n` is a prefix of this one.
        """
        if self._dense and not isinstance(point, np.ndarray):
            point = point.toarray()
        n_fetched = n + _SPARE_NEIGHBORS
        while True:
            n_fetched = min(n_fetched, self._n_points)
            (distances,), (positions,) = self._query(point, n_fetched)
            # Which of the rows tied at its limit scikit-learn returns depends on its threads.
            if n_fetched == self._n_points or distances[-1] > distances[n - 1]:
                return positions[np.lexsort((positions, distances))[:n]]
            n_fetched *= 8


def _fitted_parameters(points: np.ndarray, metric: Any) -> dict[str, np.ndarray] | None:
    """Return the statistics of the data that two of scikit-learn's metrics must be given."""
    if metric == "seuclidean":
        variances = points.var(axis=0)
        return {"V": np.where(variances > 0, variances, 1)}
    if metric == "mahalanobis":
        return {"VI": np.linalg.pinv(np.atleast_2d(np.cov(points.T)), hermitian=True)}
    return None
