"""Measure the methods' power on the same samples: power.py [--data FOLDER].

FOLDER is the one that CONTRIBUTING.md describes. Without it, only made-up data and the digits
are used. The embeddings download ResNet-18 and MiniLM, and need two more things in the environment:
`uv pip install '.[images]' 'tokenizers<1'`.
"""

import argparse
import tempfile
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer

from calibration import ALPHA, blobs
from fast_mmd import mmd2, mmd_test

CACHE = Path(tempfile.gettempdir(), "fast-mmd-power")
METHODS = {
    '`"full"`': {"method": "full"},
    '`"binned"`': {"method": "binned"},
    '`"landmarks"`': {"method": "landmarks"},
    "A quarter of the landmarks": {"method": "landmarks"},
    '`"sketch"`': {"method": "sketch"},
}


def normal(n_columns, shift=0.0, scale=1.0, sizes=(1000, 1000)):
    """The second sample has one column shifted, or all of them scaled."""

    def draw(rng):
        x, y = (rng.normal(size=(size, n_columns)) for size in sizes)
        y[:, 0] += shift
        return x, scale * y

    return draw


def far_cluster(rng):
    x, y = rng.normal(size=(2, 1000, 10))
    y[:20] += 2
    return x, y


def correlated(rng):
    x, y = rng.normal(size=(2, 1000, 10))
    y[:, 1] = 0.7 * y[:, 0] + 0.51**0.5 * y[:, 1]
    return x, y


def tilted(rows, weights, size=1000):
    """Rows drawn with replacement: evenly for the first sample, and by weight for the second."""
    shares = weights / weights.sum()
    return lambda rng: [rows[rng.choice(len(shares), size, p=p)] for p in (None, shares)]


def digits():
    rows, labels = load_digits(return_X_y=True)
    return tilted(rows, np.where(labels == 3, 1.7, 1))


def adult(folder):
    table = pd.read_csv(folder / "adult.csv").drop(columns="income")
    numbers = table.select_dtypes("number")
    table[numbers.columns] = (numbers - numbers.mean()) / numbers.std()
    return tilted(pd.get_dummies(table).to_numpy(float), np.exp(0.12 * table["age"].to_numpy()))


def posts(folder, vectorize, weight):
    from fast_mmd._experiments.newsgroups import load_posts

    parts = load_posts(folder / "20news-bydate-atheism-christian.tar.gz")
    rows = vectorize([text for part in parts for text in part.texts])
    is_atheism = np.array([group == "alt.atheism" for part in parts for group in part.groups])
    return tilted(rows, np.where(is_atheism, weight, 1))


def minilm(texts):
    """Sentence embeddings of the first 64 tokens after each post's headers."""
    if (cached := CACHE / "minilm.npy").exists():
        return np.load(cached)
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession, SessionOptions
    from tokenizers import Tokenizer

    fetch, options = partial(hf_hub_download, "Xenova/all-MiniLM-L6-v2"), SessionOptions()
    options.intra_op_num_threads = 1
    tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
    tokenizer.enable_truncation(64)
    tokenizer.no_padding()
    network = InferenceSession(fetch("onnx/model.onnx"), options)

    def embed(text):
        ids = np.array([tokenizer.encode(text.partition("\n\n")[2]).ids])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        mean = network.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    CACHE.mkdir(exist_ok=True)
    np.save(cached, [embed(text) for text in texts])
    return np.load(cached)


def photographs(folder):
    from fast_mmd._experiments.archives import open_folder
    from fast_mmd._experiments.imagenet.embeddings import embed_files
    from fast_mmd._experiments.imagenet.network import load_network
    from fast_mmd._experiments.run import Run

    with open_folder(folder / "imagenet-sample.tar.gz") as images:
        paths = sorted(images.rglob("*.jpg"))
        rows = embed_files(load_network("resnet18"), paths, CACHE, Run(CACHE)).embeddings
    is_church = np.array([path.parent.name == "n03028079" for path in paths])
    return tilted(rows, np.where(is_church, 1.8, 1))


def cases(folder):
    """Each case's name, a function that draws its samples, and its bandwidth factor."""
    if folder and not (CACHE / "minilm.npy").exists() and not find_spec("tokenizers"):
        raise SystemExit("--data needs one more package: uv pip install 'tokenizers<1'")
    yield "A mean, 10 columns", normal(10, shift=0.17), 1
    yield "The scale, 10 columns", normal(10, scale=1.05), 1
    yield "A mean, 100 columns", normal(100, shift=0.27), 1
    yield "Digits, more threes", digits(), 1
    yield "A mean, 60 + 2,000 rows", normal(10, shift=0.52, sizes=(60, 2000)), 1
    if folder:
        yield "Adult, tilted by age", adult(folder), 1
        yield "Photographs through ResNet-18, more churches", photographs(folder), 1
        tfidf = TfidfVectorizer().fit_transform
        yield "Posts as sparse TF-IDF, more atheism", posts(folder, tfidf, 1.35), 1
        yield "Posts through MiniLM, more atheism", posts(folder, minilm, 1.7), 1
    yield "2% of the rows in a far cluster", far_cluster, 1
    yield "Blobs, at a sixteenth of the median", blobs(1.8, size=1000), 1 / 16
    yield "A mean, 384 columns", normal(384, shift=0.37), 1
    yield "The scale, 30 columns, at a quarter of the median", normal(30, scale=1.02), 1 / 4
    yield "A correlation alone, 10 columns", correlated, 1


def powers(draw, factor, n_runs):
    """Each method's share of rejections, and the share of runs in which it warned."""
    rng, counts = np.random.default_rng(0), np.zeros((len(METHODS), 2))
    for seed in range(n_runs):
        x, y = draw(rng)
        quarter = min(max(2 * x.shape[1], 256), 1024 if sparse.issparse(x) else 2048) // 4
        for count, (name, options) in zip(counts, METHODS.items(), strict=True):
            options = options | {"n_landmarks": quarter if "quarter" in name else None}
            with warnings.catch_warnings(record=True, action="always") as caught:
                result = mmd_test(
                    x, y, bandwidth_factor=factor, random_state=seed, n_threads=1, **options
                )
            count += result.pvalue <= ALPHA, bool(caught)
    return counts / n_runs


def share_of_mmd2(draw, n_runs):
    """The sketch's statistic as a share of the full MMD² at its bandwidth, over all runs."""
    rng, sums = np.random.default_rng(0), np.zeros(2)
    for seed in range(n_runs):
        x, y = draw(rng)
        result = mmd_test(x, y, method="sketch", random_state=seed, n_threads=1)
        sums += result.statistic, mmd2(x, y, bandwidth=result.bandwidth, n_threads=1)
    return sums[0] / sums[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of real data sets")
    parser.add_argument("--runs", type=int, default=300, help="wide cases take a third")
    args = parser.parse_args()
    print(f"| Difference | Runs | {' | '.join(METHODS)} |\n|{'---|' * (2 + len(METHODS))}")
    shares = {}
    for name, draw, factor in cases(args.data):
        is_wide = draw(np.random.default_rng(0))[0].shape[1] > 200
        n_runs = max(args.runs // 3, 1) if is_wide else args.runs
        cells = [
            f"{power:.0%}, warns" if warned > 0.5 else f"{power:.0%}"
            for power, warned in powers(draw, factor, n_runs)
        ]
        print(f"| {name} | {n_runs} | {' | '.join(cells)} |", flush=True)
        if " through " in name or draw is correlated:
            shares[name] = share_of_mmd2(draw, n_runs)
    for name, share in shares.items():
        print(f"{name}: the sketch has {share:.1%} of the full MMD²")


if __name__ == "__main__":
    main()
