"""Measure the false alarms and the power of `compare_tables` on Adult and German credit."""

import argparse
import re

import numpy as np
import pandas as pd
from scipy import stats

from fast_mmd import compare_tables
from table_cases import CHANGES, FAULTS, changed, faulty, halves, read, scipy_pvalues, shifted

ALPHA = 0.05


def untidy(table, rng):
    """Add missing cells, rare categories, and columns that are constant or nearly empty."""
    rows = len(table)
    return table.mask(rng.random(table.shape) < 0.1).assign(
        rare=pd.Series(np.minimum(rng.zipf(2.0, rows), 500)).map("code {}".format),
        constant=1.0,
        one_category="same",
        nearly_empty=np.where(rng.random(rows) < 0.003, 1.0, np.nan),
    )


def visits(customers, rng):
    """One to eight rows for each customer, which differ only a little in age."""
    rows = customers.assign(customer=customers.index)
    rows = rows.loc[rows.index.repeat(rng.integers(1, 9, len(rows)))]
    return rows.assign(age=rows["age"] + rng.integers(3, size=len(rows)))


def customers(table, rng, n_own, n_shared):
    first, second = halves(table, rng, n_own + n_shared, n_own)
    return visits(first, rng), visits(pd.concat([first[:n_shared], second]), rng)


def newcomers(table, rng):
    """The current table has all of the reference's customers but two, and as many new ones."""
    old, new = halves(table, rng, 200, 200)
    return visits(old, rng), visits(pd.concat([old[2:], new]), rng)


def in_order(tables):
    return [table.sort_values(list(table)) for table in tables]


def nulls(adult, german):
    """Name: (draws two tables, the column of groups)"""
    rng = np.random.default_rng(0)
    untidy_adult, untidy_german = untidy(adult, rng), untidy(german, rng)
    return {
        "Adult, 1,000 + 500": (lambda rng: halves(adult, rng, 1000, 500), None),
        "German credit, 500 + 500": (lambda rng: halves(german, rng, 500, 500), None),
        "Untidy Adult, 1,000 + 500, sorted": (
            lambda rng: in_order(halves(untidy_adult, rng, 1000, 500)),
            None,
        ),
        "Untidy Adult, 3,000 + 20": (lambda rng: halves(untidy_adult, rng, 3000, 20), None),
        "Untidy German credit, 30 + 15": (lambda rng: halves(untidy_german, rng, 30, 15), None),
        "Untidy Adult, 200 + 200 customers": (
            lambda rng: customers(untidy_adult, rng, 200, 0),
            "customer",
        ),
        "Untidy German credit, 200 + 200 customers, half in both": (
            lambda rng: customers(untidy_german, rng, 100, 100),
            "customer",
        ),
        "Untidy Adult, 200 customers, of whom 2 leave, and 200 new ones": (
            lambda rng: newcomers(untidy_adult, rng),
            "customer",
        ),
    }


def rate(outcomes):
    interval = stats.binomtest(int(np.sum(outcomes)), len(outcomes)).proportion_ci()
    return f"{np.mean(outcomes):.1%} ({100 * interval.low:.1f}–{100 * interval.high:.1f})"


def shares(outcomes):
    return " | ".join(f"{share:.0%}" for share in np.mean(outcomes, axis=0))


def false_alarms(adult, german, n_trials):
    print("| Tables | Any alarm | Without `group` |\n|---|---|---|")
    for case, (name, (draw, group)) in enumerate(nulls(adult, german).items()):
        alarms, ungrouped = [], []
        for seed in range(n_trials):
            tables = draw(np.random.default_rng([case, seed]))
            alarms.append(compare_tables(*tables, group=group, random_state=seed).differs)
            if group and seed < 5:
                ungrouped.append(compare_tables(*tables, ignore=group, random_state=seed).differs)
        print(f"| {name} | {rate(alarms)} | {f'{np.mean(ungrouped):.0%}' if group else ''} |")


def power(adult, n_trials):
    print("| Rows | Change | Any alarm | Only the changed column named | SciPy, Bonferroni |")
    print("|---|---|---|---|---|")
    cases = [(name, (1000, 500)) for name in list(CHANGES)[1:]]
    for name, (m, n) in [*cases, ("Two occupations of 3% each swapped", (8000, 4000))]:
        outcomes, culprit = [], CHANGES[name][1]
        for seed in range(n_trials):
            tables = changed(adult, name, seed, (m, n))
            result = compare_tables(*tables, random_state=seed)
            columns, pairs = (
                found.query("differs") for found in (result.columns(), result.pairs())
            )
            named = [{column} for column in columns["column"]]
            named += map(set, zip(pairs["first"], pairs["second"], strict=True))
            alone = bool(named) and all(culprit in each for each in named)
            rival = min(scipy_pvalues(*tables).values()) <= ALPHA / adult.shape[1]
            outcomes.append((result.differs, alone, rival))
        print(f"| {m:,} + {n:,} | {name} | {shares(outcomes)} |")


def faults(adult, n_trials):
    print("| Fault | Found and put in words | SciPy, Bonferroni |\n|---|---|---|")
    for name, (_, culprit, words) in FAULTS.items():
        outcomes = []
        for seed in range(n_trials):
            tables = faulty(adult, name, seed)
            found = compare_tables(*tables, random_state=seed).columns().set_index("column")
            is_told = found["differs"][culprit] and re.search(words, found["change"][culprit])
            rival = scipy_pvalues(*(table[[culprit]] for table in tables))[culprit]
            outcomes.append((bool(is_told), rival <= ALPHA / adult.shape[1]))
        print(f"| {name} | {shares(outcomes)} |")


def plain_shift(n_trials):
    found = [compare_tables(*shifted(seed), random_state=seed) for seed in range(n_trials)]
    named = [0 in each.columns().query("differs")["column"].tolist() for each in found]
    print(f"A shift of 0.2 standard deviations is named in {np.mean(named):.0%}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--null-trials", type=int, default=200)
    parser.add_argument("--power-trials", type=int, default=80)
    parser.add_argument("--fault-trials", type=int, default=80)
    parser.add_argument("--shift-trials", type=int, default=300)
    args = parser.parse_args()
    adult = read("adult")
    if args.fault_trials:
        faults(adult, args.fault_trials)
    if args.shift_trials:
        plain_shift(args.shift_trials)
    if args.power_trials:
        power(adult, args.power_trials)
    if args.null_trials:
        false_alarms(adult, read("german_credit"), args.null_trials)


if __name__ == "__main__":
    main()
