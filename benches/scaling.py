"""Measure time and peak memory as the samples grow, and draw them: scaling.py [FIGURE.png].

Each case runs on one thread in a process of its own, so that its peak is its own (Linux).
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from fast_mmd import _style, mmd_test

VALUES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "0/1": lambda rng, shape: rng.integers(2, size=shape).astype(float),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(size=shape),
}
SIZES = [20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 200_000]
# Label: (is the baseline, columns, most rows in each sample)
CURVES = {
    "Baseline, 10 columns": (True, 10, 10_000),
    "fast_mmd, 10 columns": (False, 10, 50_000),
    "fast_mmd, 1 column": (False, 1, 200_000),
}
HARD_CASES = [
    {"m": 50_000, "n": 50_000, "n_columns": 10, "values": "0/1"},
    {"m": 99_990, "n": 10, "n_columns": 10},
    {"m": 200_000, "n": 200_000, "n_columns": 1, "values": "Cauchy"},
    {"m": 1000, "n": 1000, "n_columns": 10, "n_permutations": 100_000},
]


def measure_here(m, n, n_columns, values="normal", n_permutations=999, baseline=False):
    rng = np.random.default_rng(0)
    x, y = (VALUES[values](rng, (size, n_columns)) for size in (m, n))
    if baseline:
        from baseline import numpy_mmd_test

    seconds = []
    while sum(seconds) < 1.5:
        start = time.perf_counter()
        if baseline:
            numpy_mmd_test(x, y, n_permutations)
        else:
            mmd_test(x, y, n_permutations=n_permutations, random_state=0, progress=False)
        seconds.append(time.perf_counter() - start)
    # Unlike getrusage, this peak is not inherited from the parent.
    kilobytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return min(seconds), int(kilobytes) * 1024 / 1e6


def measure(**case):
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, __file__, "--case", json.dumps(case)]
    seconds, megabytes = json.loads(subprocess.check_output(command, env=one_thread))
    n_rows = case["m"] + case["n"]
    per_pair = 2e9 * seconds / (n_rows * (n_rows - 1))
    print(f"{case}: {seconds:.3g} s, {per_pair:.3g} ns a pair, {megabytes:.0f} MB", flush=True)
    return seconds, megabytes


def draw(path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    colors = (_style.GRAY, _style.BLUE, _style.ORANGE)
    for (label, (baseline, n_columns, most)), color in zip(CURVES.items(), colors, strict=True):
        sizes = [size for size in SIZES if size <= most]
        results = [measure(m=n, n=n, n_columns=n_columns, baseline=baseline) for n in sizes]
        for ax, values in zip(axes, np.transpose(results), strict=True):
            ax.loglog(sizes, values, "o-", color=color, label=label, markersize=4)
    for ax, measured in zip(axes, ("Seconds", "Peak memory of the process (MB)"), strict=True):
        _style.styled_axes(ax).set(xlabel="Rows in each sample", ylabel=measured)
        ax.grid(alpha=0.3)
    axes[0].legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", nargs="?", default="scaling.png")
    parser.add_argument("--case", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.case:
        print(json.dumps(measure_here(**args.case)))
        return
    draw(args.figure)
    for case in HARD_CASES:
        measure(**case)


if __name__ == "__main__":
    main()
