"""Measure the false alarms and the delays of `find_changes` on logs of 300 rows of Adult a day."""

import argparse
import warnings
from dataclasses import replace

import numpy as np

from fast_mmd import compare_tables, find_changes
from fast_mmd._changes.pipeline import sum_log
from fast_mmd._changes.record import SearchSettings
from fast_mmd._changes.search import Search
from fast_mmd._comparison.blocks import BlockTable, reading
from fast_mmd._comparison.inputs import Tables
from log_cases import DRIFTS, HISTORY, HORIZON, START, delays, drifting, steady_logs
from table_calibration import rate
from table_cases import read

DAILY = 0.05 / 365
FIRST_RUN = 30


def false_alarms(adult, n_trials):
    print("| Log | Any alarm | Warned of wandering |\n|---|---|---|")
    for case, (name, draw) in enumerate(steady_logs(HISTORY, 300).items()):
        outcomes = []
        for seed in range(n_trials):
            log = draw(adult, np.random.default_rng([case, seed]))
            found = find_changes(log, time="day", random_state=seed)
            outcomes.append((found.differs, "are alike" in " ".join(str(found).split())))
        alarms, warned = np.transpose(outcomes)
        print(f"| {name} | {rate(alarms)} | {warned.mean():.0%} |")


def first_alarm(log, first_run, seed):
    """Return the length of the log at which a daily job first raises an alarm.

    To save time the rows are summed once, with features fitted on the whole log.
    """
    tables = Tables.of((BlockTable.of(log, "table"),), None, None, "day", "time")
    with reading(1, False, "") as reader:
        series = sum_log(tables, {}, SearchSettings(DAILY, "D", seed), reader).series
    for n_days in range(first_run, len(series[0].sizes) + 1):
        so_far = [replace(it, sums=it.sums[:n_days], sizes=it.sizes[:n_days]) for it in series]
        if Search(DAILY, seed, 1).run(so_far)[0] <= DAILY:
            return n_days
    return np.inf


def years(adult, n_trials):
    draw = steady_logs(FIRST_RUN + 364, 300)["A daily wobble"]
    days = [
        first_alarm(draw(adult, np.random.default_rng(k)), FIRST_RUN, k) for k in range(n_trials)
    ]
    print(f"Years of daily runs with any alarm: {rate(np.isfinite(days))}")


def step(adult, n_trials):
    hits = []
    for seed in range(n_trials):
        log = drifting(adult, "A step of 0.25", seed)[: 300 * (HISTORY + 5)]
        changes = find_changes(log, time="day", alpha=DAILY, random_state=seed).changes()
        errors = (changes.query("column == 'age'")["start"] - START).dt.days - HISTORY
        hits.append(len(errors) == 1 and abs(errors.item()) <= 2)
    print(f"A step of 0.25 is found on its fifth day, and dated within 2: {rate(hits)}")


def first_differing_day(log, seed):
    """Compare each day's ages alone with the last 30 days of history.

    Few permutations first rule out most days.
    """
    rows = log[["age"]]
    for day in range(HORIZON):
        tables = rows[300 * (HISTORY - 30) : 300 * HISTORY], rows[300 * (HISTORY + day) :][:300]
        if all(
            compare_tables(*tables, alpha=alpha, n_permutations=size, random_state=seed).differs
            for alpha, size in ((0.02, 99), (0.002, 999), (DAILY, 19_999))
        ):
            return day + 1
    return np.inf


def drifts(adult, n_trials, contender):
    for name in DRIFTS:
        days = [contender(drifting(adult, name, seed), seed) for seed in range(n_trials)]
        print(f"| {name} | {delays(days)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    trials = {"null": 200, "step": 100, "delay": 20, "year": 40, "compare": 5}
    for name, default in trials.items():
        parser.add_argument(f"--{name}-trials", type=int, default=default)
    args, adult = parser.parse_args(), read("adult")
    warnings.simplefilter("ignore", UserWarning)
    if args.step_trials:
        step(adult, args.step_trials)
    if args.null_trials:
        false_alarms(adult, args.null_trials)
    if args.delay_trials:
        print("Days to an alarm of find_changes")
        drifts(adult, args.delay_trials, lambda log, k: first_alarm(log, HISTORY + 1, k) - HISTORY)
    if args.year_trials:
        years(adult, args.year_trials)
    if args.compare_trials:
        print("Days to an alarm of compare_tables")
        drifts(adult, args.compare_trials, first_differing_day)


if __name__ == "__main__":
    main()
