"""The calls behind the files in data/, which commit 6215ab5 wrote.

Never write those files again, and never change a call: together they stand for the programs and
the stored results of that release's users.
"""

import argparse
import inspect

import numpy as np
import pandas as pd
from lime.lime_tabular import LimeTabularExplainer
from scipy import sparse
from scipy.special import expit

import fast_mmd
from fast_mmd._cli.program import _parser

rng = np.random.RandomState(0)  # Its stream is the same in every NumPy.
X, Y = rng.normal(size=(70, 4)), rng.normal(0.3, size=(50, 4))
LOANS = pd.DataFrame(
    {
        "income": rng.lognormal(3, 0.5, 64),
        "age": rng.randint(18, 80, 64),
        "children": rng.choice([1, 2], 64, p=[0.8, 0.2]),
        "home": rng.choice(["own", "rent", "dorm"], 64),
        "debt": np.where(rng.rand(64) < 0.1, np.nan, rng.rand(64)),
    },
    index=[f"loan {i}" for i in range(64)],
)
POSTS = [" ".join(rng.choice(["good", "bad", "long", "film", "dull", "a"], 6)) for _ in range(24)]
IMAGES = rng.randint(256, size=(13, 2, 2, 3)).astype(np.uint8).repeat(8, axis=1).repeat(8, axis=2)
SMALL = {"explain_kwargs": {"num_samples": 60}, "n_permutations": 49, "random_state": 7}
REMEDIES = [(a, b) for a in ("swap", "gower", "lime") for b in ("ridge", "tree")]


def risk(rows):
    late = expit(rows["income"] / 10 - rows["age"] / 25 + (rows["home"] == "rent"))
    return np.column_stack([1 - late, late])


def product(rows):
    return rows[:, 0] * rows[:, 1] + rows[:, 2]


def liking(texts):
    return [text.count("good") - 0.5 * text.count("dull") for text in texts]


def redness(images):
    red = images[:, :8, :, 0].mean(axis=(1, 2)) / 255
    return np.column_stack([red, 1 - red])


def quadrants(image):
    return np.arange(4).reshape(2, 2).repeat(8, axis=0).repeat(8, axis=1)


def own_explainers():
    lime = LimeTabularExplainer(Y, mode="regression", discretize_continuous=False)
    return {"own": lime, "tree": fast_mmd.LocalExplainer(Y, surrogate="tree")}


AUDITS = {
    "table": lambda **more: fast_mmd.audit_tabular(
        risk, LOANS[3:], LOANS[:3], n_neighbors=[5, 12], **SMALL, **more
    ),
    "own": lambda **more: fast_mmd.audit_tabular(
        product, X[3:], X[:3], explainer=own_explainers(), **SMALL, **more
    ),
    "comparison": lambda **more: fast_mmd.compare_explainers(
        risk, LOANS[2:], LOANS[:2], categorical=["children"], n_neighbors=6, **SMALL, **more
    ),
    "text": lambda **more: fast_mmd.audit_text(
        liking, POSTS, ["a good long film", "", "dull but good"], **SMALL, **more
    ),
    "image": lambda **more: fast_mmd.audit_images(
        redness,
        IMAGES[2:],
        IMAGES[:2],
        embed=np.asarray,
        **SMALL | {"explain_kwargs": {"num_samples": 20, "segmentation_fn": quadrants}},
        **more,
    ),
}

TESTS = {
    "default": lambda: fast_mmd.mmd_test(X, Y, n_permutations=99, random_state=1),
    "biased": lambda: fast_mmd.mmd_test(
        X, Y, bandwidth=2, estimator="biased", n_permutations=99, random_state=2
    ),
    "one column": lambda: fast_mmd.mmd_test(X[:, 0], Y[:, 0], n_permutations=99, random_state=3),
    "exact": lambda: fast_mmd.mmd_test(X[:3], Y[:4]),
    "wide": lambda: fast_mmd.mmd_test(
        np.tile(X, 200), np.tile(Y, 200), n_permutations=99, random_state=4
    ),
    "sparse": lambda: fast_mmd.mmd_test(
        sparse.csr_array(X * (X > 0.5)),
        sparse.csr_array(Y * (Y > 0.5)),
        n_permutations=99,
        random_state=5,
    ),
    "precomputed": lambda: fast_mmd.mmd_test_precomputed(
        X @ X.T, 30, n_permutations=99, random_state=6
    ),
    "adaptive": lambda: fast_mmd.adaptive_mmd_test(X, Y, n_permutations=99, random_state=7),
}

VALUES = {
    "mmd2": lambda: fast_mmd.mmd2(X, Y, x_weights=np.arange(70)),
    "median_bandwidth": lambda: fast_mmd.median_bandwidth(X, Y),
    "witness": lambda: fast_mmd.witness(X, Y, at=Y[:5]),
    "sample_lime": lambda: (
        fast_mmd.sample_lime(
            product,
            X[0],
            LimeTabularExplainer(Y, mode="regression"),
            explain_kwargs={"num_samples": 9},
            random_state=8,
        ).predictions
    ),
}

AUDIT_COMMAND = ("audit", "--instances", 2, "--n", 10, "--out", "out")


def local_explainer(sampler, surrogate):
    return fast_mmd.LocalExplainer(LOANS[1:], sampler=sampler, surrogate=surrogate, random_state=9)


def explain(explainer):
    return explainer.explain(risk, LOANS[:1], num_samples=80, num_features=3)


def signatures():
    """Each public function's and method's parameters, as name, kind and default."""
    functions = {name: getattr(fast_mmd, name) for name in fast_mmd.__all__}
    for name, public in list(functions.items()):
        if inspect.isclass(public):
            members = (item for item in inspect.getmembers(public) if item[0][0] != "_")
            functions |= {f"{name}.{member}": value for member, value in members}
    # Users get these from other calls, so their constructors are not theirs to call.
    del functions["AuditReport"], functions["LocalExplanation"]
    return {
        name: [
            [parameter.name, parameter.kind.name, repr(parameter.default)]
            for parameter in inspect.signature(function).parameters.values()
        ]
        if callable(function)
        else []
        for name, function in functions.items()
    }


def flags(parser=None, command="fast-mmd"):
    """Each command's flags, with their kind, number of values, default and need."""
    found = {}
    for action in (parser or _parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                found |= flags(subparser, f"{command} {name}")
            continue
        for flag in action.option_strings or [action.dest]:
            facts = type(action).__name__, action.nargs, action.default, action.required
            found[f"{command} {flag}"] = repr(facts)
    return found
