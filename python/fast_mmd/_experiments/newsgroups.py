"""The paper's text experiment: an SVM that tells alt.atheism from soc.religion.christian."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from fast_mmd._audit.reference import Reference
from fast_mmd._audit.threads import one_blas_thread
from fast_mmd._domains import Matrix, Model, TextDomain
from fast_mmd._experiments import shift_study, shift_text
from fast_mmd._experiments.posts import GROUPS, Posts, load_posts
from fast_mmd._experiments.published import NEWSGROUPS
from fast_mmd._experiments.recipe import Study
from fast_mmd._experiments.run import Run
from fast_mmd._explainers.lime_text import TextLime
from fast_mmd._wording import count, percent

FILES = shift_study.FILES

_CALIBRATION_FOLDS = 5


def reproduce(run: Run, data: Path | None) -> str:
    """Test the posts, write `FILES`, and return the tables."""
    train, test = load_posts(data)
    sizes = run.sizes or tuple(NEWSGROUPS)
    shift_study.check_sizes(sizes, len(train.texts), "training posts")
    chosen = np.sort(np.random.default_rng(run.seed).permutation(len(test.texts))[: run.limit])
    posts = {test.names[i]: [test.texts[i]] for i in chosen}

    with one_blas_thread():
        svm = fit_svm(train)
        model = Model.wrap(_CountingOnce(svm), TextDomain(), embed="model")
        model = replace(model, classes=list(GROUPS))
        reference = Reference.evaluate(model, train.texts, metric="cosine")
    checkpoint = run.checkpoint(
        {"--data": reference.digests, "posts (--data or --limit)": posts, "--n": sizes},
        {"model": reference.outputs},
    )
    study = Study(model, TextLime(None, {"num_samples": max(sizes)}), reference, train.texts, sizes)
    results = shift_study.study_instances(run, study, posts, checkpoint)
    shift_study.write_results(run, results, NEWSGROUPS)

    introduction = (
        f"{GROUPS[0]} against {GROUPS[1]}: a linear SVM with a test accuracy of "
        f"{percent(svm.score(test.texts, test.groups))}. LIME's samples of {len(posts):,} of the "
        f"{count(len(test.texts), 'test post')} are compared with the nearest of "
        f"{count(len(train.texts), 'training post')}."
    )
    return shift_text.describe(introduction, results, NEWSGROUPS)


def fit_svm(train: Posts) -> Pipeline:
    """Fit a linear SVM on TF-IDF, calibrated to give probabilities. Its first step counts words."""
    if min(map(train.groups.count, GROUPS)) < _CALIBRATION_FOLDS:
        raise ValueError(f"--data must have at least {_CALIBRATION_FOLDS} training posts per group")
    svm = CalibratedClassifierCV(LinearSVC(random_state=0), cv=_CALIBRATION_FOLDS, ensemble=False)
    pipeline = make_pipeline(CountVectorizer(lowercase=False), TfidfTransformer(), svm)
    return pipeline.fit(train.texts, train.groups)


@dataclass(frozen=True, eq=False)
class _CountingOnce:
    """The SVM's probabilities, and the word counts that it and the tests both start from."""

    svm: Pipeline

    def __call__(self, texts: list[str]) -> tuple[np.ndarray, Matrix]:
        counts = self.svm[0].transform(texts)
        return self.svm[1:].predict_proba(counts), counts
