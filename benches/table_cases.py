"""Pairs of tables, made from real data, on which `compare_tables` and its rivals are measured."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

DATA = Path(os.environ.get("FAST_MMD_DATA", Path(__file__).resolve().parents[2] / "shared/data"))


def read(name):
    return pd.read_csv(DATA / f"{name}.csv")


def halves(table, rng, m, n):
    """Two disjoint random samples, which differ only by chance."""
    rows = table.take(rng.choice(len(table), m + n, replace=False)).reset_index(drop=True)
    return rows[:m].copy(), rows[m:].copy()


def resampled(table, n_rows, seed):
    rows = np.random.default_rng(seed).integers(len(table), size=n_rows)
    return table.take(rows).reset_index(drop=True)


def some_rows(table, rng, share):
    return rng.permutation(len(table)) < share * len(table)


def older_with_an_outlier(table, rng):
    table["age"] += 3
    table.loc[table.index[0], "age"] = 9999


def new_occupation(table, rng):
    table.loc[some_rows(table, rng, 0.03), "occupation"] = "Influencer"


def missing_hours(table, rng):
    table["hours_per_week"] = table["hours_per_week"].mask(some_rows(table, rng, 0.03))


def shuffled_sex(table, rng):
    table["sex"] = rng.permutation(table["sex"].to_numpy())


def much_older(table, rng):
    table["age"] += 15


def mostly_private(table, rng):
    table.loc[some_rows(table, rng, 0.7), "workclass"] = "Private"


def swapped_occupations(table, rng):
    labels = {"Tech-support": "Farming-fishing", "Farming-fishing": "Tech-support"}
    table["occupation"] = table["occupation"].replace(labels)


def placeholders(table, rng):
    table.loc[some_rows(table, rng, 0.01), "age"] = -999


def rounded_ages(table, rng):
    table["age"] = (table["age"] / 5).round() * 5


def filled_with_the_mean(table, rng):
    weights = table["fnlwgt"].astype(float)
    table["fnlwgt"] = weights.mask(some_rows(table, rng, 0.05), weights.mean())


def losses_in_cents(table, rng):
    table["capital_loss"] *= 100


def capped(table, rng):
    table["fnlwgt"] = table["fnlwgt"].clip(upper=table["fnlwgt"].quantile(0.97))


def rounded_weights(table, rng):
    table["fnlwgt"] = table["fnlwgt"].round(-2)


def fewer_codes(table, rng):
    table["code"] = rng.choice(rng.permutation(40)[:20], len(table))


# Faults of a pipeline. Name: (changes the rows in place, the column, what its sentence must say)
FAULTS = {
    "−999 in 1% of ages": (placeholders, "age", "-999"),
    "Ages rounded to 5 years": (rounded_ages, "age", "multiples of 5"),
    "Weights of about 200,000 rounded to hundreds": (rounded_weights, "fnlwgt", "multiples of 100"),
    "5% filled with the mean": (filled_with_the_mean, "fnlwgt", "value "),
    "95% zeros, and the rest 100 times as large": (losses_in_cents, "capital_loss", "old maximum"),
    "Capped at the 97th percentile": (capped, "fnlwgt", "value |share above"),
    "Half of 40 integer codes vanish": (fewer_codes, "code", "no longer occur"),
}


def faulty(adult, name, seed, sizes=(2000, 2000)):
    """Adult's rows, with 40 integer codes in place of the target."""
    rng = np.random.default_rng(seed)
    table = adult.drop(columns="income").assign(code=rng.integers(40, size=len(adult)))
    reference, current = halves(table, rng, *sizes)
    if name is not None:
        FAULTS[name][0](current, rng)
    return reference, current


def shifted(seed):
    """15 normal columns of 1,000 + 500 rows, of which the first moves by 0.2."""
    values = np.random.default_rng(seed).normal(size=(1500, 15))
    values[1000:, 0] += 0.2
    return pd.DataFrame(values[:1000]), pd.DataFrame(values[1000:])


# Name: (changes Adult's rows in place, the column that it changes)
CHANGES = {
    "None": (lambda table, rng: None, None),
    "Age + 3, and one age of 9999": (older_with_an_outlier, "age"),
    "A new occupation in 3% of rows": (new_occupation, "occupation"),
    "Hours missing in 3% of rows": (missing_hours, "hours_per_week"),
    "Sex shuffled against the other columns": (shuffled_sex, "sex"),
    "Two occupations of 3% each swapped": (swapped_occupations, "occupation"),
    "Age + 15": (much_older, "age"),
    "Workclass set to Private in 70% of rows": (mostly_private, "workclass"),
}


def changed(adult, name, seed, sizes=(1000, 500)):
    rng = np.random.default_rng(seed)
    reference, current = halves(adult, rng, *sizes)
    CHANGES[name][0](current, rng)
    return reference, current


def scipy_pvalues(reference, current):
    """Each column's Kolmogorov-Smirnov or chi-square test, on the cells that are present."""
    pvalues = {}
    for name in reference:
        x, y = reference[name], current[name]
        if x.dtype.kind in "iuf":
            pvalues[name] = stats.ks_2samp(x.dropna(), y.dropna(), method="asymp").pvalue
        else:
            counts = pd.concat([x.value_counts(), y.value_counts()], axis=1).fillna(0)
            pvalues[name] = stats.chi2_contingency(counts).pvalue
    return pvalues
