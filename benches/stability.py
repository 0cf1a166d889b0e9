"""Set the stability that an audit estimates from one run of lime beside that of real reruns."""

import argparse
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from functools import partial
from io import StringIO
from itertools import combinations
from typing import Any

import numpy as np
from lime.lime_image import LimeImageExplainer
from lime.lime_tabular import LimeTabularExplainer
from lime.lime_text import LimeTextExplainer
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from fast_mmd import audit_images, audit_tabular, audit_text
from table_cases import DATA

N_INSTANCES = 20


@dataclass(frozen=True)
class Case:
    """`lime` builds the explainer from a seed, and `options` go to its `explain_instance`."""

    audit: Any
    lime: Any
    predict: Any
    rows: Any
    options: dict


def table(load, num_samples):
    X, y = load(return_X_y=True)
    model = RandomForestClassifier(20, random_state=0).fit(X[::2], y[::2])
    rows = np.random.default_rng(0).permutation(X[1::2])
    lime = partial(LimeTabularExplainer, X[::2])
    return Case(audit_tabular, lime, model.predict_proba, rows, {"num_samples": num_samples})


def posts():
    from fast_mmd._experiments.newsgroups import load_posts

    train, test = load_posts(DATA / "20news-bydate-atheism-christian.tar.gz")
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(
        train.texts, train.groups
    )
    rows = [text[:800] for text in test.texts[::7]]
    return Case(audit_text, LimeTextExplainer, model.predict_proba, rows, {"num_samples": 500})


def digits(**options):
    images, labels = datasets.load_digits(return_X_y=True)
    model = RandomForestClassifier(20, random_state=0).fit(images[:900], labels[:900])
    rows = images[900:1000].reshape(-1, 8, 8, 1).repeat(3, axis=3)

    def pixels(images):
        return images[..., 0].reshape(len(images), 64)

    options |= {"num_samples": 200, "batch_size": 200, "hide_color": 0}
    audit = partial(audit_images, embed=pixels)
    return Case(audit, LimeImageExplainer, lambda x: model.predict_proba(pixels(x)), rows, options)


SQUARES = np.arange(16).reshape(4, 4).repeat(2, axis=0).repeat(2, axis=1)
CASES = {
    "Wine, 300 samples": partial(table, datasets.load_wine, 300),
    "Breast cancer, 500 samples": partial(table, datasets.load_breast_cancer, 500),
    "Breast cancer, 5,000 samples": partial(table, datasets.load_breast_cancer, 5000),
    "Posts, 500 samples": posts,
    "Digits, 16 superpixels": partial(digits, segmentation_fn=lambda _: SQUARES),
}


def real_stability(case, n_reruns):
    shares = []
    for position, row in enumerate(case.rows[:N_INSTANCES]):
        tops = []
        for seed in position * n_reruns + np.arange(n_reruns):
            with redirect_stderr(StringIO()):  # lime draws a bar for each image.
                explanation = case.lime(random_state=seed).explain_instance(
                    row, case.predict, top_labels=1, **case.options
                )
            (terms,) = explanation.local_exp.values()
            tops.append({part for part, _ in terms[:3]})
        shares += [len(a & b) / 3 for a, b in combinations(tops, 2)]
    return np.mean(shares)


def estimates(case, seed):
    """Return one audit's estimate, and its forecast for 4 times the samples."""
    report = case.audit(
        case.predict,
        case.rows[N_INSTANCES:],
        case.rows[:N_INSTANCES],
        explainer=case.lime(),
        explain_kwargs=case.options,
        n_permutations=1,
        random_state=seed,
        progress=False,
    )
    judge = report._view.judge
    now, limit = (judge.pooled("lime", name).value for name in ("stability", "stability_limit"))
    return now, min((now + limit) / 2, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10, help="audits, and reruns of each instance")
    n_runs = parser.parse_args().runs
    print(
        "| Data | Estimate | Reruns | Forecast for 4 times the samples | Reruns |\n|" + "---|" * 5
    )
    for name, build in CASES.items():
        if build is posts and not DATA.is_dir():
            continue
        case = build()
        more = case.options | {"num_samples": 4 * case.options["num_samples"]}
        figures = np.transpose([estimates(case, seed) for seed in range(n_runs)])
        cells = [
            f"{own.mean():.2f} ± {own.std(ddof=1):.2f} | {real_stability(each, n_runs):.2f}"
            for own, each in zip(figures, (case, replace(case, options=more)), strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
