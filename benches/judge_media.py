"""Run explanations of text and images of known quality past the verdict.

    python benches/judge_media.py [--seeds 5] [--jobs N] [--only text|images]

Each audit has 30 instances. Posts and photographs are included if FAST_MMD_DATA has them.
"""

import argparse
import io
import os
import re
import tarfile
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image
from scipy import ndimage, special
from skimage.segmentation import slic
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from fast_mmd import AuditReport, audit_images, audit_text

DATA = Path(os.environ.get("FAST_MMD_DATA", Path(__file__).parents[2] / "shared" / "data"))
POSTS, PHOTOGRAPHS = "20news-bydate-atheism-christian.tar.gz", "imagenet-sample.tar.gz"
N_INSTANCES, N_REFERENCE, N_ORDERS = 30, 100, 16
TRUE, ABSOLUTE = "Shapley values", "Their absolute values"
QUICK = {"n_permutations": 1, "n_neighbors": 5, "progress": False}

Model = Callable[[Any], np.ndarray]


def shapley(outputs_of: Model, n_parts: int, rng: np.random.Generator) -> np.ndarray:
    """Estimate the values by part and class from random orders, each also taken backward."""
    ranks = rng.random((N_ORDERS // 2, n_parts)).argsort(axis=1)
    ranks = np.vstack([ranks, n_parts - 1 - ranks])
    kept = ranks[:, None] < np.arange(n_parts + 1)[:, None]
    outputs = outputs_of(kept.reshape(-1, n_parts)).reshape(N_ORDERS, n_parts + 1, -1)
    return np.take_along_axis(np.diff(outputs, axis=1), ranks[..., None], axis=1).mean(axis=0)


def fitted(estimator: Any, x: Any, y: Any) -> Model:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(x, y).predict_proba


@cache
def posts() -> tuple[np.ndarray, np.ndarray]:
    """Return the first 30 words after the headers of each post, and its group."""
    texts, groups = [], []
    with tarfile.open(DATA / POSTS) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                body = file.read().decode("latin-1").partition("\n\n")[2]
                if len(words := re.findall("[a-z]+", body.lower())) >= 30:
                    texts.append(" ".join(words[:30]))
                    groups.append("atheism" in Path(member.name).parent.name)
    return np.array(texts, object), np.array(groups)


def text_case(name: str, rng: np.random.Generator) -> tuple[Model, list[str]]:
    """Return a model, and documents that it was not fitted on."""
    n = N_INSTANCES + N_REFERENCE
    if name.startswith("Posts"):
        order = rng.permutation(len(posts()[0]))
        texts, groups = (each[order] for each in posts())
        network = MLPClassifier(16, learning_rate_init=0.02, max_iter=8, random_state=0)
        last = LogisticRegression(C=20) if name.endswith("linear") else network
        pipeline = make_pipeline(TfidfVectorizer(min_df=3), last)
        return fitted(pipeline, texts[n:], groups[n:]), list(texts[:n])
    vocabulary = ["".join(rng.choice(list("abcdefgh"), rng.integers(4, 10))) for _ in range(200)]
    frequency = 1 / np.arange(5, 205)
    weights = dict(zip(vocabulary, rng.normal(size=(200, 4)) ** 3 / 3, strict=True))
    texts = [" ".join(rng.choice(vocabulary, 20, p=frequency / frequency.sum())) for _ in range(n)]
    praise = rng.permutation(vocabulary[40:])[:30]

    def topics(batch: list[str]) -> np.ndarray:
        sums = [sum((weights[word] for word in text.split()), np.zeros(4)) for text in batch]
        return special.softmax(np.array(sums) / 2, axis=1)

    def any_praise(batch: list[str]) -> np.ndarray:
        words = [set(text.split()) for text in batch]
        noise = np.array([sum(weights[word][0] for word in own) for own in words]) / 1_000
        liking = 0.1 + 0.8 * np.array([not own.isdisjoint(praise) for own in words]) + noise
        return np.column_stack([1 - liking, liking])

    if name == "Four topics":
        return topics, texts
    return any_praise, [f"{text} {' '.join(rng.choice(praise, 3, False))}" for text in texts]


def text_trial(name: str, seed: int, n_instances: int = N_INSTANCES) -> list[dict]:
    """Audit right and wrong weights of the words of some documents."""
    rng = np.random.default_rng([seed, 0])
    model, texts = text_case(name, rng)
    instances, reference = texts[:n_instances], texts[N_INSTANCES:]
    common = Counter(word for text in reference for word in set(text.split()))
    explainers: dict[str, list] = {}
    for text, outputs in zip(instances, model(instances), strict=True):
        words, places = np.unique(text.split(), return_inverse=True)
        tokens = np.array(text.split())
        values = shapley(
            lambda kept, t=tokens, p=places: model([" ".join(t[row[p]]) for row in kept]),
            len(words),
            rng,
        )
        counts = np.array([common[word] for word in words])
        blind = {
            "The commonest words": counts + rng.random(len(words)),
            "The rarest words": 1 / (1 + counts + rng.random(len(words))),
            "The longest words": np.char.str_len(words) + rng.random(len(words)),
        }
        for kind, own in (spoiled(values, outputs, rng) | blind).items():
            explainers.setdefault(kind, []).append(dict(zip(words, own, strict=True)))
    report = audit_text(
        model, reference, instances, explainer=explainers, random_state=seed, **QUICK
    )
    return outcomes(report)


def spoiled(values: np.ndarray, outputs: np.ndarray, rng: np.random.Generator) -> dict:
    """Return one instance's true values and wrong ones. Of two classes, they are for the second."""
    true = values[:, 1 if len(outputs) == 2 else outputs.argmax()]
    kinds = {
        TRUE: true,
        ABSOLUTE: np.abs(true),
        "Reversed": -true,
        "The first sign reversed": np.where(np.abs(true) == np.abs(true).max(), -true, true),
        "Random": rng.normal(size=len(true)),
        "Random, without signs": rng.random(len(true)),
        "Empty": 0 * true,
    }
    if len(outputs) > 2:
        kinds["Another class's"] = values[:, rng.choice(outputs.argsort()[:-1])]
        kinds["Another class's, positive part"] = kinds["Another class's"].clip(0)
    return kinds


@cache
def photographs() -> tuple[np.ndarray, np.ndarray]:
    """Return the photographs of Imagenette's ten classes at 32 by 32 pixels, and their classes."""
    images, classes = [], []
    with tarfile.open(DATA / PHOTOGRAPHS) as archive:
        for member in archive:
            path = Path(member.name)
            is_imagenette = path.suffix == ".jpg" and not path.name.startswith("sample")
            if is_imagenette and (file := archive.extractfile(member)):
                image = Image.open(io.BytesIO(file.read()))
                image.draft("RGB", (32, 32))
                images.append(np.asarray(image.convert("RGB").resize((32, 32))))
                classes.append(path.parent.name)
    return np.array(images), np.array(classes)


def pixels(images: np.ndarray) -> np.ndarray:
    return images[..., 0].reshape(len(images), -1) / 16


def textures(images: np.ndarray) -> np.ndarray:
    """Return the mean color and roughness of each of 4 by 4 cells."""
    x = images.astype(np.float32)
    gray = x[..., 1]
    rough = [np.abs(gray - np.roll(gray, 1, axis)) for axis in (1, 2)]
    planes = np.stack([*np.moveaxis(x, 3, 0), *rough], axis=1)
    cells = np.eye(4, dtype=np.float32).repeat(8, axis=1)
    return (cells @ planes @ cells.T).reshape(len(x), -1)


def squares(image: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(image.shape[:2]) // 2
    return rows * (image.shape[1] // 2) + columns


def patches(image: np.ndarray) -> np.ndarray:
    return slic(image, 20, compactness=30, start_label=0)


def image_case(name: str, rng: np.random.Generator) -> tuple[Model, np.ndarray, dict]:
    """Return a model, images that it was not fitted on, and the options that set their parts."""
    if name.startswith("Digits"):
        digits = load_digits()
        images, classes = digits.images[..., None].repeat(3, axis=3), digits.target
        features, options = pixels, {"segmentation_fn": squares, "hide_color": 0}
    else:
        images, classes = photographs()
        features, options = textures, {"segmentation_fn": patches}
    order, n = rng.permutation(len(images)), N_INSTANCES + N_REFERENCE
    network = MLPClassifier(32, learning_rate_init=0.01, max_iter=30, random_state=0)
    last = LogisticRegression(C=0.1) if name.endswith("linear") else network
    pipeline = make_pipeline(FunctionTransformer(features), StandardScaler(), last)
    return fitted(pipeline, images[order[n:]], classes[order[n:]]), images[order[:n]], options


def image_trial(name: str, seed: int, n_instances: int = N_INSTANCES) -> list[dict]:
    """Audit right and wrong maps of some images."""
    rng = np.random.default_rng([seed, 1])
    model, images, options = image_case(name, rng)
    instances, reference = images[:n_instances], images[N_INSTANCES:]
    explainers: dict[str, list] = {}
    for image, outputs in zip(instances, model(instances), strict=True):
        segments = options["segmentation_fn"](image)
        sizes = np.bincount(segments.ravel())
        means = np.array([image[segments == j].mean(axis=0) for j in range(len(sizes))])
        hidden = (0 * image if "hide_color" in options else means[segments]).astype(image.dtype)
        values = shapley(
            lambda kept, s=segments, x=image, h=hidden: model(np.where(kept[:, s, None], x, h)),
            len(sizes),
            rng,
        )
        maps = {k: (own / sizes)[segments] for k, own in spoiled(values, outputs, rng).items()}
        across = np.linspace(-1, 1, len(image))
        maps["The center"] = 1 / (1 + 4 * (across**2 + across[:, None] ** 2))
        maps["The edges"] = ndimage.gaussian_gradient_magnitude(image.mean(axis=2), 0.7)
        maps["The edges near the center"] = maps["The center"] * maps["The edges"]
        maps["Flat"] = np.ones((2, 2))
        for kind, own in maps.items():
            explainers.setdefault(kind, []).append(own)
    explainers["Another image's"] = np.roll(explainers[TRUE], 1, axis=0)
    explainers["Another image's, absolute"] = np.roll(explainers[ABSOLUTE], 1, axis=0)
    options = {"explainer": explainers, "explain_kwargs": options, "random_state": seed}
    return outcomes(audit_images(model, reference, instances, embed=model, **options, **QUICK))


def outcomes(report: AuditReport) -> list[dict]:
    """Return whether each explainer passes, with its scores."""
    wrong = report.to_frame().astype({"contradicted": float}).groupby("explainer")["contradicted"]
    return [
        {
            "Explanation": name,
            "Passes": set(checks["outcome"]) - {"moot"} == {"pass"},
            "Fails": "fail" in set(checks["outcome"]),
            "Contradicted": wrong.mean()[name],
            **checks.set_index("check")["value"],
            "Outcomes": " ".join(checks["outcome"]),
        }
        for name, checks in report.verdict().groupby("explainer", sort=False)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", choices=["text", "images"])
    parser.add_argument("--out", type=Path, help="a folder for each audit's outcome, as CSV")
    args = parser.parse_args()

    def both(data: str, file: str | None = None) -> list[str]:
        return (
            [] if file and not (DATA / file).is_file() else [f"{data}, linear", f"{data}, network"]
        )

    studies = {
        "text": (text_trial, ["Four topics", "Any praise", *both("Posts", POSTS)]),
        "images": (image_trial, both("Digits") + both("Photographs", PHOTOGRAPHS)),
    }
    for study, (trial, cases) in studies.items():
        if args.only not in (None, study):
            continue
        keys = list(product(cases, range(args.seeds)))
        found = zip(keys, Parallel(args.jobs)(delayed(trial)(*key) for key in keys), strict=True)
        results = pd.DataFrame({"Case": c, "Seed": s} | row for (c, s), own in found for row in own)
        if args.out:
            results.to_csv(args.out / f"{study}.csv", index=False)
        by_kind = results.groupby("Explanation", sort=False)
        shares = by_kind[["Passes", "Fails", "Contradicted"]].mean().map("{:.0%}".format)
        scores = by_kind[["deletion", "strength", "specificity"]].median().round(2)
        table = shares.join(scores).assign(Audits=by_kind.size())
        print(f"\n{study}, with the median scores\n{table.to_string()}", flush=True)


if __name__ == "__main__":
    import judge_media  # Workers look cached functions up by module, and have no __main__.

    judge_media.main()
