"""`fast-mmd reproduce newsgroups` beside a plain script that does the same tests on 40 posts.

Both run in this process, on one thread. Their CPU times are printed as well (see them with -s),
since other work on the machine hardly changes those.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from lime.lime_text import LimeTextExplainer
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from baseline import numpy_mmd_test
from fast_mmd._cli import main
from fast_mmd._experiments.newsgroups import fit_svm, load_posts

N_POSTS = 40
SIZES = (2, 20, 100, 200, 500)


def plain_script(data):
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

    for position in np.random.default_rng(0).permutation(len(test.texts))[:N_POSTS]:  # As --limit.
        post = test.texts[position]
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


def test_reproduce_newsgroups(compare, newsgroups_path, tmp_path, monkeypatch):
    options = f"--data={newsgroups_path}", f"--limit={N_POSTS}", f"--out={tmp_path}"
    answers, seconds = {}, {}

    def measured(function, argument):
        def run():
            start = time.process_time()
            answers[function] = function(argument)
            seconds[function] = time.process_time() - start

        return run

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(1):
        command = measured(main, ["reproduce", "newsgroups", *options])
        compare(command, measured(plain_script, Path(newsgroups_path)), rounds=1, at_least=3)
    print(f"CPU time: {seconds[main]:.1f} s against {seconds[plain_script]:.1f} s")

    assert answers[main] == 0
    plain = answers[plain_script].query("sample == 'lime' and shift == 'data'")
    rejected = pd.read_csv(tmp_path / "data_shift.csv")["rejected"]
    assert list(rejected) == list(plain.groupby("n")["rejected"].sum())
