"""`fast-mmd reproduce newsgroups` beside a plain script that does the same tests on 40 posts.

Both run once in this process, with one BLAS thread, and are timed by the CPU time that they use.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lime.lime_text import LimeTextExplainer
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from baseline import numpy_mmd_test
from fast_mmd._cli import main
from fast_mmd._experiments.newsgroups import fit_svm
from fast_mmd._experiments.posts import load_posts

N_POSTS = 40
SIZES = (2, 20, 100, 200, 500)
TARGET = 3


def plain_script(data, names):
    """Run lime once for each post and n, then the baseline test on its samples and the controls."""
    train, test = load_posts(data)
    svm = fit_svm(train)
    counts = svm[0].transform(train.texts).astype(float)
    probabilities = svm.predict_proba(train.texts)
    search = NearestNeighbors(metric="cosine").fit(counts)
    explainer, rng = LimeTextExplainer(random_state=0), np.random.default_rng(0)
    seen, rows = {}, []

    def predict(texts):
        seen.update(texts=texts, probabilities=svm.predict_proba(texts))
        return seen["probabilities"]

    for name in names:
        post = test.texts[test.names.index(name)]
        label = svm.predict_proba([post])[0].argmax()
        (nearest,) = search.kneighbors(svm[0].transform([post]), 2 * max(SIZES), False)
        real = counts, probabilities[:, [label]]
        for n in SIZES:
            explainer.explain_instance(post, predict, labels=[label], num_samples=n)
            drawn = svm[0].transform(seen["texts"]).astype(float), seen["probabilities"][:, [label]]
            pairs = {
                "lime": (drawn, np.arange(n), nearest[:n]),
                "next": (real, nearest[n : 2 * n], nearest[:n]),
                "random": (real, rng.choice(len(probabilities), n, replace=False), nearest[:n]),
                "copies": (drawn, np.zeros(n, dtype=int), nearest[:n]),
            }
            if n >= 4:
                pairs["halves"] = (real, *np.split(rng.permutation(nearest[:n]), 2))
            for sample, (source, x, y) in pairs.items():
                for shift, left, right in zip(("data", "label"), source, real, strict=True):
                    rows.append((sample, shift, n, numpy_mmd_test(left[x], right[y])[1] <= 0.05))
    return pd.DataFrame(rows, columns=["sample", "shift", "n", "rejected"])


@pytest.mark.benchmark(group="newsgroups", timer=time.process_time)
def test_the_command_is_three_times_as_fast_as_a_plain_script(benchmark, tmp_path):
    folder = os.environ.get("FAST_MMD_DATA", Path(__file__).resolve().parents[2] / "shared/data")
    data = Path(folder, "20news-bydate-atheism-christian.tar.gz")
    if not data.exists():
        pytest.skip("needs the real data sets: set FAST_MMD_DATA to their folder")
    command = ["reproduce", "newsgroups", f"--data={data}", f"--limit={N_POSTS}"]

    with threadpool_limits(1):
        start = time.process_time()
        assert benchmark.pedantic(main, args=([*command, f"--out={tmp_path}"],)) == 0
        middle = time.process_time()
        results = pd.read_csv(tmp_path / "results.csv")
        plain = plain_script(data, results["instance"].unique())
        ours, theirs = middle - start, time.process_time() - middle

    benchmark.extra_info.update(plain_seconds=theirs, speedup=theirs / ours)
    print(f"\ncommand {ours:.1f} s, plain script {theirs:.1f} s: {theirs / ours:.1f} times as fast")
    rejected = plain.query("sample == 'lime' and shift == 'data'").groupby("n")["rejected"].sum()
    assert list(rejected) == list(pd.read_csv(tmp_path / "data_shift.csv")["rejected"])
    assert theirs / ours >= TARGET
