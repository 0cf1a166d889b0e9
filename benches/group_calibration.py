"""Measure the false alarms on dependent rows, and how often the interval covers the true MMD²."""

import argparse
import warnings
from functools import partial

import numpy as np
from scipy import signal, stats

from calibration import ALPHA, describe
from fast_mmd import mmd_test

METHODS = ("full", "binned", "landmarks", "sketch")


def customers(n_own, n_shared, shift=0.0, n_columns=3):
    """Each customer has a level of their own, and one to eight rows near it in a sample."""

    def draw(rng):
        levels = rng.normal(size=(2 * n_own + n_shared, n_columns))
        everyone = np.arange(n_own + n_shared), np.arange(n_own, len(levels))
        labels = [who.repeat(rng.integers(1, 9, len(who))) for who in everyone]
        x, y = (levels[who] + rng.normal(0, 0.5, (len(who), n_columns)) for who in labels)
        return x, y + shift, *labels

    return draw


def series(rng, length=1200, block=40):
    """Two AR(1) series with a correlation of 0.8, cut into blocks."""
    x, y = signal.lfilter([1], [1, -0.8], rng.normal(size=(2, 100 + length, 2)), axis=1)[:, 100:]
    return x, y, *(np.arange(2 * length) // block).reshape(2, length)


def excerpts(rng):
    """The same blocks, but each from a series of its own, so that they are independent."""
    blocks = signal.lfilter([1], [1, -0.8], rng.normal(size=(2, 30, 140, 2)), axis=2)[:, :, 100:]
    return *blocks.reshape(2, 1200, 2), *(np.arange(2400) // 40).reshape(2, 1200)


NULLS = {
    "100 + 100 customers": customers(100, 0),
    "600 + 600 customers": customers(600, 0),
    "100 + 100 customers, half of them in both": customers(50, 50),
    "200 customers, all in both": customers(0, 200),
    "The same in 48 columns": customers(0, 200, n_columns=48),
    "AR(1) at 0.8, 30 + 30 blocks of 40": series,
    "The same in 10 + 10 blocks of 120": partial(series, block=120),
    "30 + 30 blocks of 40 that lie far apart": excerpts,
}


def rejections(draw, n_runs, *, grouped=True, **options):
    rng, count = np.random.default_rng(0), 0
    for _ in range(n_runs):
        x, y, x_groups, y_groups = draw(rng)
        labels = {"x_groups": x_groups, "y_groups": y_groups} if grouped else {}
        count += mmd_test(x, y, random_state=rng, n_threads=1, **labels, **options).pvalue <= ALPHA
    return stats.binomtest(count, n_runs)


def independent(n_rows, shift, n_columns=3):
    return lambda rng: (*rng.normal([[[0]], [[shift]]], size=(2, n_rows, n_columns)), None, None)


def truth(shift, variance, n_columns=3, bandwidth=2.0):
    """A bandwidth, and the MMD² at it between two normal distributions."""
    spread = bandwidth**2 + 2 * variance
    height = (bandwidth**2 / spread) ** (n_columns / 2)
    return bandwidth, 2 * height * (1 - np.exp(-n_columns * shift**2 / (2 * spread)))


# Name: (draws the samples and their labels, a bandwidth and the populations' MMD²)
EFFECTS = {
    "100 + 100 rows, no difference": (independent(100, 0), truth(0, 1)),
    "100 + 100 rows, shifted": (independent(100, 0.5), truth(0.5, 1)),
    "1,000 + 1,000 rows, shifted": (independent(1000, 0.2), truth(0.2, 1)),
    "200 + 200 customers, shifted": (customers(200, 0, 0.5), truth(0.5, 1.25)),
    "200 customers in both, shifted": (customers(0, 200, 0.3), truth(0.3, 1.25)),
    "500 + 500 rows of 48 columns, shifted": (independent(500, 0.15, 48), truth(0.15, 1, 48, 10.0)),
}


def coverage(name, n_runs, method):
    (draw, (bandwidth, expected)), rng, count = EFFECTS[name], np.random.default_rng(0), 0
    options = {"bandwidth": bandwidth, "method": method, "n_permutations": 1, "n_threads": 1}
    for _ in range(n_runs):
        x, y, x_groups, y_groups = draw(rng)
        result = mmd_test(x, y, x_groups=x_groups, y_groups=y_groups, random_state=rng, **options)
        low, high = result.confidence_interval()
        count += low <= expected <= high
    return stats.binomtest(count, n_runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    n_runs = parser.parse_args().runs
    warnings.simplefilter("ignore", UserWarning)
    titles = " | ".join(f'`"{method}"`' for method in METHODS)
    print(f"| Data | Without groups | {titles} |\n|{'---|' * (2 + len(METHODS))}")
    for name, draw in NULLS.items():
        ungrouped = rejections(draw, n_runs // 5, grouped=False, method="binned")
        cells = [describe(rejections(draw, n_runs, method=method)) for method in METHODS]
        print(f"| {name} | {ungrouped.statistic:.0%} | {' | '.join(cells)} |", flush=True)
    print(f"\n| Data | {titles} |\n|{'---|' * (1 + len(METHODS))}")
    for name in EFFECTS:
        cells = [describe(coverage(name, n_runs, method)) for method in METHODS]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
