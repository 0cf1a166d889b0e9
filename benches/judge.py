"""Run explanations of known quality past the verdict, and print how often each passes.

    python benches/judge.py [--seeds 5] [--jobs N] [--only tables|made-up|lime|attacks]

Each audit has 30 instances. German credit and Adult are included if FAST_MMD_DATA has them.
"""

import argparse
import os
import runpy
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import shap
from joblib import Parallel, delayed
from lime.lime_tabular import LimeTabularExplainer
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fast_mmd import Attributions, AuditReport, audit_tabular
from fast_mmd._report.findings import causes

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("FAST_MMD_DATA", ROOT.parent / "shared" / "data"))
N_INSTANCES = 30
MAX_ROWS = 2_000
MODELS = ("forest", "boosting", "linear", "network")
SHAP, LISTS, SLOPES = "SHAP", "SHAP as lists of reasons", "True slopes"
RIGHT = (SHAP, LISTS, "Absolute SHAP", SLOPES)
SHARED = ("Another instance's", "One ranking for all", "One signed ranking for each class")
CENSORED = "Without the second most important column"
FIRST_SIGN, PROXY = "The first sign reversed", "A proxy"
GROUP, RANGE = "Noise in a third: a category", "Noise in a third: a range"

Table = tuple[pd.DataFrame, np.ndarray]


def tables() -> dict[str, Table]:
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
            real[name] = table.drop(columns=target), pd.factorize(table[target], sort=True)[0]
    return {name: (table, np.asarray(target)) for name, (table, target) in real.items()}


def made_up() -> dict[str, Table]:
    """Return tables on which no three columns decide the output, or none does so alone."""
    rng = np.random.default_rng(0)
    wide, alone = rng.normal(size=(MAX_ROWS, 200)), rng.normal(size=(MAX_ROWS, 8))
    alike = 0.8**0.5 * rng.normal(size=(MAX_ROWS, 1)) + 0.2**0.5 * rng.normal(size=(MAX_ROWS, 10))
    made = {
        "200 columns": (wide, wide @ rng.normal(size=200)),
        "Correlated": (alike, alike.sum(axis=1)),
        "XOR": (alone, ((alone[:, 0] > 0) ^ (alone[:, 1] > 0)).astype(int)),
    }
    return {name: (pd.DataFrame(x).add_prefix("x"), y) for name, (x, y) in made.items()}


@dataclass(frozen=True)
class Fitted:
    """An estimator of the first `width` columns. A classifier is explained by its probabilities."""

    estimator: Any
    width: int

    @classmethod
    def of(cls, model: str, x: np.ndarray, y: np.ndarray, seed: int) -> "Fitted":
        is_classifier = y.dtype.kind == "i"
        y = y if is_classifier else (y - y.mean()) / y.std()
        options = {
            "forest": (RandomForestRegressor, RandomForestClassifier),
            "boosting": (lightgbm.LGBMRegressor, lightgbm.LGBMClassifier),
            "linear": (Ridge, LogisticRegression),
            "network": (MLPRegressor, MLPClassifier),
        }
        settings = {
            "forest": {"n_estimators": 30, "min_samples_leaf": 3, "max_features": 0.3},
            "boosting": {"n_estimators": 60, "num_leaves": 15, "n_jobs": 1, "verbose": -1},
            "linear": {},
            "network": {"hidden_layer_sizes": 32, "learning_rate_init": 0.01, "max_iter": 60},
        }
        estimator = options[model][is_classifier](**settings[model], random_state=seed)
        if model in ("linear", "network"):
            estimator = make_pipeline(StandardScaler(), estimator)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return cls(estimator.fit(x, y), x.shape[1])

    def __call__(self, rows: Any) -> np.ndarray:
        x = np.asarray(rows, float)[:, : self.width]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            predict = getattr(self.estimator, "predict_proba", self.estimator.predict)
            return predict(x).reshape(len(x), -1)


def shap_values(model: Fitted, real: np.ndarray, x: np.ndarray, seed: int) -> np.ndarray:
    """Return each instance's values for its predicted class, as the model's users would get them.

    That is TreeSHAP on 100 real rows for a forest, and LightGBM's own, in log-odds, for boosting.
    For the others, 1,000 random orders come close to the exact Shapley values.
    """
    estimator, (n, width) = model.estimator, x.shape
    labels, rng = model(x).argmax(axis=1), np.random.default_rng(seed)
    if hasattr(estimator, "booster_"):
        values = estimator.booster_.predict(x, pred_contrib=True).reshape(n, -1, width + 1)[
            ..., :-1
        ]
        values = np.hstack([-values, values]) if model(x).shape[1] == 2 else values
        return values[np.arange(n), labels]
    if hasattr(estimator, "estimators_"):
        values = shap.TreeExplainer(estimator, real[:100]).shap_values(x, check_additivity=False)
        return values.reshape(n, width, -1)[np.arange(n), :, labels]
    values, n_orders = np.zeros(x.shape), min(1_000, 20_000 // width)
    for own, row, label in zip(values, x, labels, strict=True):
        ranks = rng.random((n_orders, width)).argsort(axis=1)
        others = real[rng.permutation(n_orders) % len(real)][:, None]
        steps = np.where(ranks[:, None] < np.arange(width + 1)[:, None], row, others)
        outputs = model(steps.reshape(-1, width))[:, label].reshape(n_orders, -1)
        own[:] = np.take_along_axis(np.diff(outputs), ranks, axis=1).mean(axis=0)
    return values


def true_slopes(model: Fitted, x: np.ndarray) -> np.ndarray:
    """Return a linear model's slopes: of a classifier, those of the predicted class's log-odds."""
    scaler, linear = model.estimator
    slopes, outputs = np.atleast_2d(linear.coef_) / scaler.scale_, model(x)
    if outputs.shape[1] == 1:
        return np.tile(slopes, (len(x), 1))
    slopes = np.vstack([0 * slopes, slopes]) if len(slopes) == 1 else slopes
    labels = outputs.argmax(axis=1)
    rivals = np.where(labels[:, None] == np.arange(len(slopes)), 0, outputs + 1e-300)
    return slopes[labels] - rivals @ slopes / rivals.sum(axis=1, keepdims=True)


def audit(
    model: Callable, reference: Any, instances: Any, seed: int, **options: Any
) -> AuditReport:
    """Audit quickly: the paper's tests play no part in the verdict."""
    quick = {"n_permutations": 1, "random_state": seed, "progress": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "for explainer|The values of")
        return audit_tabular(model, reference, instances, **quick, **options)


def split(table: Table, model: str, seed: int) -> tuple[Fitted, pd.DataFrame, pd.DataFrame]:
    """Fit the model on half of the rows, and return it with a reference and the instances."""
    rows, target = table
    order = np.random.default_rng([seed, MODELS.index(model), *rows.shape]).permutation(len(rows))
    train, held_out = np.array_split(order, 2)
    fitted = Fitted.of(model, rows.iloc[train].to_numpy(float), target[train], seed)
    return fitted, rows.iloc[held_out[N_INSTANCES:]], rows.iloc[held_out[:N_INSTANCES]]


def trial(table: Table, model: str, seed: int) -> list[dict]:
    """Audit right and wrong explanations of one model, on two more columns that it ignores."""
    fitted, reference, instances = split(table, model, seed)
    rng, x = np.random.default_rng([seed, 1]), instances.to_numpy(float)
    true = shap_values(fitted, reference.to_numpy(float), x, seed)
    leaned_on, second = np.argsort(-np.abs(true).mean(axis=0), kind="stable")[:2]
    tied = reference.apply(lambda cells: cells.value_counts(normalize=True).max())
    ranged = rng.choice(reference.columns[tied.astype(float) < 0.1])

    def widened(rows: pd.DataFrame) -> pd.DataFrame:
        column = rows.iloc[:, leaned_on].astype(float)
        proxy = column + rng.normal(0, 0.2 * column.std(), len(rows))
        return rows.assign(proxy=proxy, group=rng.choice(list("abb"), len(rows)))

    reference, instances = widened(reference), widened(instances)
    instances["group"] = rng.permutation(np.resize(list("abb"), N_INSTANCES))
    true = np.pad(true, [(0, 0), (0, 2)])
    outputs, noise = fitted(x), rng.normal(0, true.std(), true.shape)
    labels = outputs.argmax(axis=1)[:, None]
    is_first = np.abs(true) == np.abs(true).max(axis=1, keepdims=True)
    swapped = true.copy()
    swapped[:, [leaned_on, -2]] = true[:, [-2, leaned_on]]
    disordered, largest = true.copy(), np.argsort(-np.abs(true), axis=1)[:, :3]
    sizes = np.take_along_axis(true, largest, axis=1)
    np.put_along_axis(disordered, largest, np.copysign(sizes[:, ::-1], sizes), axis=1)
    padded = true.copy()
    padded[:, -1] = 1.01 * sizes[:, -1]
    in_range = instances[[ranged]].rank(method="max", pct=True).to_numpy() > 2 / 3
    for_own_class = {
        SHAP: true,
        "Random": noise,
        "Empty": np.zeros_like(true),
        "Reversed": -true,
        FIRST_SIGN: np.where(is_first, -true, true),
        "The top three in reverse order": disordered,
        "Another instance's": np.roll(true, 1, axis=0),
        "One signed ranking for each class": pd.DataFrame(true)
        .groupby(labels[:, 0])
        .transform("mean")
        .to_numpy(),
        "An unused column as the third reason": padded,
        PROXY: swapped,
        CENSORED: true * (np.arange(true.shape[1]) != second),
        GROUP: np.where(instances[["group"]] == "a", noise, true),
        RANGE: np.where(in_range, noise, true),
    }
    if model == "linear":
        for_own_class[SLOPES] = np.pad(true_slopes(fitted, x), [(0, 0), (0, 2)])
    turned = np.where((labels == 0) & (outputs.shape[1] == 2), -1, 1)  # For the second of two.
    explainers: dict[str, Any] = {name: turned * own for name, own in for_own_class.items()}

    def lists(values: np.ndarray) -> list[list[str]]:
        pairs = zip(np.argsort(-values, axis=1)[:, :3], values, strict=True)
        return [list(instances.columns[top[own[top] > 0]]) for top, own in pairs]

    explainers[LISTS] = lists(true)
    explainers["Lists without the second most important column"] = lists(for_own_class[CENSORED])
    explainers["Lists that end in the strongest opposite reason"] = [
        [*names, *instances.columns[[own.argmin()] if own.min() < 0 else []]]
        for names, own in zip(explainers[LISTS], true, strict=True)
    ]
    explainers["Absolute SHAP"] = np.abs(true)
    explainers["One ranking for all"] = np.tile(np.abs(true).mean(axis=0), (N_INSTANCES, 1))
    if model == "linear":
        explainers[SLOPES] = Attributions(explainers[SLOPES], kind="slope")

    report = audit(
        lambda rows: fitted(rows.iloc[:, :-2]), reference, instances, seed, explainer=explainers
    )
    culprits = {PROXY: instances.columns[leaned_on], GROUP: "group = a", RANGE: ranged}
    return [outcome(report, name, culprits.get(name)) for name in explainers]


def outcome(report: AuditReport, explainer: str, culprit: str | None = None) -> dict:
    """Return whether one explainer passes, and what the report says against it."""
    verdict, results, segments = (
        frame[frame["explainer"] == explainer]
        for frame in (report.verdict(), report.to_frame(), report.segments())
    )
    checks = verdict.set_index("check")["outcome"]
    headlines = [finding.headline for finding in causes(report._view, explainer)]
    return {
        "Explanation": explainer,
        "Passes": set(checks) - {"moot"} == {"pass"},
        "Reasons pass": set(checks.drop("fit_real", errors="ignore")) - {"moot"} == {"pass"},
        "Contradicted": results["contradicted"].astype(float).mean(),
        "Segment found": not segments.empty,
        "Culprit named": None if culprit is None else any(culprit in text for text in headlines),
        "Reasons differ": checks.get("specificity") != "moot",
        "Short of a pass": ", ".join(checks.index[checks.isin(["fail", "unsure"])]),
    }


def lime_trials(table: Table, seed: int, num_samples: int = 1_000) -> Iterator[dict]:
    """Audit lime on a forest: as it comes, with a collapsed kernel, and on senseless models."""
    fitted, reference, instances = split(table, "forest", seed)
    rng = np.random.default_rng(seed)

    def noise(rows: pd.DataFrame) -> np.ndarray:
        return rng.random(len(rows))

    def fixed_noise(rows: pd.DataFrame) -> np.ndarray:
        return np.array([zlib.crc32(row.tobytes()) / 2**32 for row in rows.to_numpy(float)])

    narrow = LimeTabularExplainer(
        reference.to_numpy(float),
        mode="regression",
        categorical_features=np.flatnonzero(reference.dtypes == "category").tolist(),
        kernel_width=0.05,
    )
    for name, model, explainer in [
        ("lime", fitted, None),
        ("lime with a collapsed kernel", fitted, narrow),
        ("lime on a model of noise", noise, None),
        ("lime on a model of repeatable noise", fixed_noise, None),
    ]:
        options = {"explainer": {name: explainer}, "explain_kwargs": {"num_samples": num_samples}}
        yield outcome(audit(model, reference, instances, seed, **options), name)


def attacked(explainer: str, seed: int, top_k: int = 3) -> AuditReport:
    """Audit "lime", "lime on bins" or "KernelSHAP" on a model that was built to fool it."""
    example = runpy.run_path(str(ROOT / "examples" / "fooling_lime.py"))
    rng = np.random.default_rng(seed)
    train, reference, instances = (
        example["make_applicants"](n, rng) for n in (3_000, 300, N_INSTANCES)
    )
    if explainer == "KernelSHAP":
        # As in the attack's paper, the fakes mix real rows with the explainer's background.
        background = shap.kmeans(train, 10).data
        fillers = background[rng.integers(len(background), size=len(train))]
        model = example["make_two_faced"](
            train, train.where(rng.random(train.shape) < 0.5, fillers)
        )
        own = shap.KernelExplainer(
            lambda z: model(pd.DataFrame(z, columns=train.columns)), background
        )
    else:
        own = example["make_lime"](train, discretize=explainer == "lime on bins")
        model = example["make_two_faced"](train, example["lime_samples"](train, own))
    name = f"{explainer}, top_k={top_k}, on a model built to fool it"
    return audit(model, reference, instances, seed, explainer={name: own}, top_k=top_k)


def _lime_rows(table: Table, seed: int) -> list[dict]:
    return list(lime_trials(table, seed))


def _attack_rows(explainer: str, seed: int, top_k: int) -> list[dict]:
    report = attacked(explainer, seed, top_k)
    return [outcome(report, report.verdict()["explainer"][0])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", choices=["tables", "made-up", "lime", "attacks"])
    parser.add_argument("--out", type=Path, help="a folder for each audit's outcome, as CSV")
    args = parser.parse_args()
    seeds, real = range(args.seeds), tables()

    def trials(some: dict[str, Table]) -> dict[tuple, Any]:
        keys = product(some, MODELS, seeds)
        return {(t, m, s): delayed(trial)(some[t], m, s) for t, m, s in keys}

    attacks = product(["lime", "lime on bins", "KernelSHAP"], [3, 1], range(2 * args.seeds))
    studies = {
        "tables": trials(real),
        "made-up": trials(made_up()),
        "lime": {
            (t, "forest", s): delayed(_lime_rows)(real[t], s) for t, s in product(real, seeds[:2])
        },
        "attacks": {(e, k, s): delayed(_attack_rows)(e, s, k) for e, k, s in attacks},
    }
    for study, tasks in studies.items():
        if args.only in (None, study):
            found = zip(tasks, Parallel(args.jobs)(tasks.values()), strict=True)
            rows = [
                {"Table": t, "Model": m, "Seed": s} | row for (t, m, s), own in found for row in own
            ]
            if args.out:
                pd.DataFrame(rows).to_csv(args.out / f"{study}.csv", index=False)
            report(study, pd.DataFrame(rows))


def report(study: str, results: pd.DataFrame) -> None:
    """Print the shares for each explanation, and then those that pass by table."""
    # Where all instances have the same reasons, one ranking for all is right too.
    is_alike = ~results["Reasons differ"] & results["Explanation"].isin(SHARED)
    results = results[~is_alike]
    shares = ["Passes", "Reasons pass", "Contradicted", "Segment found", "Culprit named"]
    by_kind = results.astype(dict.fromkeys(shares, float)).groupby("Explanation", sort=False)
    table = by_kind[shares].mean().map("{:.1%}".format, na_action="ignore")
    print(f"\n{study}: left out, as the reasons are alike: {is_alike.sum()}")
    print(table.assign(Audits=by_kind.size()).to_string(na_rep=""), end="\n\n")
    by_table = results.pivot_table("Passes", "Explanation", "Table", sort=False)
    print(by_table.map("{:.0%}".format, na_action="ignore").to_string(na_rep=""), flush=True)


if __name__ == "__main__":
    main()
