"""Measure the power of `omnibus_test` beside other tests: omnibus_power.py FIGURE [--data FOLDER].

Every test gets the same draws, the slower ones only the first few. Finished trials are kept in
the file `--results`, so a run can be resumed. MMDAgg is run if `kerneltests` is installed.
"""

import argparse
import importlib.util
import itertools
import json
import warnings
import zlib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

import power
import real_cases
from calibration import ALPHA
from fast_mmd import _style, adaptive_mmd_test, mmd_test, omnibus_test
from published_cases import FAMILIES

MOST_DENSE_COLUMNS = 1000
# The suite `blob` has only two settings, so its mean needs more trials of each.
FEWEST_BLOB_TRIALS = 40
SLOW_TESTS = ("MMDAgg", "Boosting")  # They are not run on the larger cases of power.py.


def ours(test):
    return lambda x, y, seed: test(x, y, random_state=seed, n_threads=1).pvalue <= ALPHA


def dense(x, y):
    """Of sparse rows, the tests that need dense ones get the most used columns."""
    if not sparse.issparse(x):
        return x, y
    pooled = sparse.vstack([x, y], format="csr")
    kept = np.bincount(pooled.indices).argsort()[-MOST_DENSE_COLUMNS:]
    return np.split(pooled[:, kept].toarray(), [x.shape[0]])


def boosting(x, y, seed):
    """Train on half of the rows, and compare the other half's scores by their ranks."""
    rows, labels = np.vstack(dense(x, y)), np.repeat([0, 1], [x.shape[0], y.shape[0]])
    train, test, known, held_out = train_test_split(
        rows, labels, test_size=0.5, stratify=labels, random_state=seed
    )
    model = HistGradientBoostingClassifier(random_state=seed).fit(train, known)
    scores = model.decision_function(test)
    test = stats.mannwhitneyu(scores[held_out == 0], scores[held_out == 1], alternative="less")
    return test.pvalue <= ALPHA


def mmd_agg(x, y, seed):
    """With 500 resamples for the quantiles and 500 for the level, a quarter of its default."""
    from kt.mmdagg import mmdagg

    return mmdagg(*dense(x, y), alpha=ALPHA, B1=500, B2=500, seed=seed)


# Name: (whether it rejects, its trials in each published setting, and in each other case)
TESTS = {
    "omnibus_test": (ours(omnibus_test), 200, 100),
    "mmd_test": (ours(mmd_test), 20, 100),
    "adaptive_mmd_test": (ours(adaptive_mmd_test), 20, 50),
    "MMDAgg": (mmd_agg, 20, 20),
    "Boosting": (boosting, 20, 20),
}


def settings(folder):
    """Each setting's suite, its name, and the function that draws its samples."""
    for name, family in FAMILIES.items():
        for level, draw in zip(family.levels, family.settings(), strict=True):
            yield family.suite, f"{name} {level}", draw
    for name, draw, _ in power.cases(folder):
        yield "power.py", name, draw
    for name, draw in real_cases.cases(folder):
        yield "real_cases.py", name, draw


def measure(outcomes, path, tests, all_settings, scale):
    """Run what `outcomes` lacks of this multiple of each test's trials."""
    for test, (suite, name, draw) in itertools.product(tests, all_settings):
        if test in SLOW_TESTS and suite == "power.py":
            continue
        rejects, *trials = TESTS[test]
        n_trials = max(trials[suite.endswith(".py")], FEWEST_BLOB_TRIALS * (suite == "blob"))
        known = outcomes.setdefault(test, {}).setdefault(suite, {}).setdefault(name, [])
        for seed in range(len(known), round(scale * n_trials)):
            rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
            known.append(int(rejects(*draw(rng), seed)))
        path.write_text(json.dumps(outcomes))


def powers(outcomes):
    return {
        suite: {name: np.mean(trials) for name, trials in of_suite.items()}
        for suite, of_suite in outcomes.items()
    }


def published():
    results = {}
    for name, family in FAMILIES.items():
        for level, percent in zip(family.levels, family.published, strict=True):
            results.setdefault(family.suite, {})[f"{name} {level}"] = percent / 100
    return results


def print_table(results):
    def row(title, suite, names):
        def cell(test):
            known = results[test].get(suite, {})
            return f"{100 * np.mean([known[name] for name in names]):.0f}" if known else ""

        print(f"| {title} | {' | '.join(map(cell, results))} |")

    print(f"| Power, % | {' | '.join(results)} |\n|{'---|' * (1 + len(results))}")
    for suite, names in results["omnibus_test"].items():
        row(f"**`{suite}`, mean of {len(names)}**", suite, names)
        for name in names if suite.endswith(".py") else ():
            row(name, suite, [name])


def draw_figure(results, path):
    figure, axes = plt.subplots(3, 4, figsize=(11, 7.5), layout="constrained", sharey=True)
    styles = {
        "omnibus_test": {"color": _style.BLUE, "linewidth": 2.5, "marker": "o", "zorder": 3},
        "Best published": {"color": "black", "linestyle": "--"},
        "adaptive_mmd_test": {"color": _style.ORANGE, "marker": "s"},
        "mmd_test": {"color": _style.GRAY, "linestyle": ":"},
    }
    for ax, (name, family) in zip(axes.flat, FAMILIES.items(), strict=True):
        for test, style in styles.items():
            shares = [results[test][family.suite][f"{name} {level}"] for level in family.levels]
            ax.plot(family.levels, shares, label=test, markersize=3.5, **style)
        title = f"{name} ({family.suite})"
        _style.styled_axes(ax).set(title=title, xlabel=family.axis, ylim=(0, 1.04))
    figure.supylabel(f"Share of differences found at α = {ALPHA}")
    legend = axes[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=len(styles), frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure")
    parser.add_argument("--data", type=Path, help="the folder of real data sets")
    parser.add_argument("--results", type=Path, default=Path("omnibus-power.json"))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the trials")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    outcomes = json.loads(args.results.read_text()) if args.results.exists() else {}
    tests = [test for test in TESTS if test != "MMDAgg" or importlib.util.find_spec("kt")]
    measure(outcomes, args.results, tests, list(settings(args.data)), args.scale)
    results = {test: powers(outcomes[test]) for test in tests} | {"Best published": published()}
    print_table(results)
    draw_figure(results, args.figure)


if __name__ == "__main__":
    main()
