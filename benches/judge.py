"""Run explanations of known quality past the verdict, and print how often each passes.

    python benches/judge.py [--seeds 20] [--jobs N]

The model of each audit is a forest that sees three random columns of a real table, so the true
columns are known. German credit and Adult are included if FAST_MMD_DATA has them.
"""

import argparse
import os
import runpy
import warnings
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lime.lime_tabular import LimeTabularExplainer
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

from fast_mmd import AuditReport, audit_tabular

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("FAST_MMD_DATA", ROOT.parent / "shared" / "data"))
N_INSTANCES = 20
MAX_ROWS = 2_000
TRUE, LIME = "True columns", "lime"


def tables() -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    """Return each table and its target. Categories are coded, and keep the type `category`."""
    loaders = {
        "Wine": datasets.load_wine,
        "Breast cancer": datasets.load_breast_cancer,
        "Diabetes": datasets.load_diabetes,
    }
    real = {name: load(return_X_y=True, as_frame=True) for name, load in loaders.items()}
    files = [
        ("German credit", "german_credit.csv", "credit_risk"),
        ("Adult", "adult.csv", "income"),
    ]
    for name, file, target in files:
        if (DATA / file).is_file():
            table = pd.read_csv(DATA / file, nrows=MAX_ROWS)
            for column in table.select_dtypes(exclude="number"):
                table[column] = pd.Categorical(pd.factorize(table[column])[0])
            real[name] = table.drop(columns=target), table[target]
    return {name: (table, np.asarray(target, float)) for name, (table, target) in real.items()}


def audit(
    model: Callable, reference: Any, instances: Any, seed: int, **options: Any
) -> AuditReport:
    """Audit quickly: the paper's tests play no part in the verdict."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "for explainer|The values of")
        return audit_tabular(
            model,
            reference,
            instances,
            n_permutations=1,
            random_state=seed,
            progress=False,
            **options,
        )


def trials(
    table: pd.DataFrame, target: np.ndarray, seed: int, num_samples: int = 1_000
) -> Iterator[tuple[str, AuditReport]]:
    """Yield a report for each kind of explanation, and for each kind of senseless model."""
    rng = np.random.default_rng([seed, *table.shape])
    train, held_out = np.array_split(rng.permutation(len(table)), 2)
    instances, reference = table.iloc[held_out[:N_INSTANCES]], table.iloc[held_out[N_INSTANCES:]]
    used = rng.choice(table.shape[1], 3, replace=False)
    forest = RandomForestRegressor(10, min_samples_leaf=5, random_state=seed)
    forest.fit(table.iloc[train, used].to_numpy(float), target[train])

    def model(rows: pd.DataFrame) -> np.ndarray:
        return forest.predict(rows.iloc[:, used].to_numpy(float))

    def noise(rows: pd.DataFrame) -> np.ndarray:
        return rng.random(len(rows))

    def fixed_noise(rows: pd.DataFrame) -> np.ndarray:
        return np.array([zlib.crc32(row.tobytes()) / 2**32 for row in rows.to_numpy(float)])

    # As arrays, these have no stability to fail in: sufficiency alone must catch them.
    true = np.zeros(instances.shape)
    true[:, used] = 1
    attributions = {
        TRUE: true,
        "Random weights": rng.normal(size=true.shape),
        "True weights, shuffled": rng.permuted(true, axis=1),
        "Empty": np.zeros_like(true),
        "Equal weights": np.ones_like(true),
    }
    for name, weights in attributions.items():
        yield name, audit(model, reference, instances, seed, explainer=weights)

    narrow = LimeTabularExplainer(
        table.iloc[train].to_numpy(float),
        mode="regression",
        categorical_features=np.flatnonzero(table.dtypes == "category").tolist(),
        kernel_width=0.05,
    )
    settings = {"num_samples": num_samples}
    flat = settings | {"model_regressor": Ridge(alpha=1e15)}
    for name, function, explainer, options in [
        (LIME, model, None, settings),
        ("lime with no slope", model, None, flat),
        ("lime with a collapsed kernel", model, narrow, settings),
        ("lime on a model of noise", noise, None, settings),
        ("lime on a model of repeatable noise", fixed_noise, None, settings),
    ]:
        yield (
            name,
            audit(
                function, reference, instances, seed, explainer=explainer, explain_kwargs=options
            ),
        )


def two_faced(seed: int, top_k: int) -> AuditReport:
    """Audit lime on the model that was built to fool it."""
    example = runpy.run_path(str(ROOT / "examples" / "fooling_lime.py"))
    rng = np.random.default_rng(seed)
    train, reference, instances = (
        example["make_applicants"](n, rng) for n in (3_000, 300, N_INSTANCES)
    )
    lime = example["make_lime"](train)
    model = example["make_two_faced"](train, lime)
    return audit(model, reference, instances, seed, explainer=lime, top_k=top_k)


def outcomes(report: AuditReport) -> dict[str, bool]:
    """Return whether the report passes as a whole, and in both scores of sufficiency."""
    return {"Passes": report.passed(), "Sufficiency": report.passed(fit_real=None, stability=None)}


def _rows(name: str, table: pd.DataFrame, target: np.ndarray, seed: int) -> list[dict]:
    return [
        {"Table": name, "Explanation": kind, **outcomes(report)}
        for kind, report in trials(table, target, seed)
    ]


def _two_faced_rows(seed: int) -> list[dict]:
    kinds = {f"lime on the two-faced model, top_k={k}": two_faced(seed, k) for k in (3, 1)}
    return [
        {"Table": "Synthetic", "Explanation": kind, **outcomes(report)}
        for kind, report in kinds.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    seeds = range(args.seeds)
    tasks = [
        delayed(_rows)(name, *table, seed) for name, table in tables().items() for seed in seeds
    ]
    tasks += [delayed(_two_faced_rows)(seed) for seed in seeds]
    results = pd.DataFrame([row for rows in Parallel(args.jobs)(tasks) for row in rows])

    by_kind = results.groupby("Explanation", sort=False)
    shares = by_kind[["Passes", "Sufficiency"]].mean().map("{:.0%}".format)
    print(shares.assign(Audits=by_kind.size()).to_string(), end="\n\n")
    print("The share that passes, by table")
    by_table = results.pivot_table("Passes", "Explanation", "Table", sort=False)
    print(by_table.map("{:.0%}".format, na_action="ignore").to_string(na_rep=""))


if __name__ == "__main__":
    main()
