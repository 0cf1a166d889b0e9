import shutil

import numpy as np
import pandas as pd
import pytest
from lime.lime_text import LimeTextExplainer
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import cosine_distances

from fast_mmd import sample_lime
from fast_mmd._experiments.newsgroups import fit_svm, load_posts
from fast_mmd._experiments.shift import recipe
from fast_mmd._experiments.shift.tables import correlations
from fast_mmd._tasks.runner import task_seed


@pytest.fixture(scope="module")
def newsgroups(reproduce, posts_folder):
    def run(out, *options, code=0):
        defaults = "--data", posts_folder, "--n", "2,20,30", "--out", out
        return reproduce("newsgroups", *defaults, *options, code=code)

    return run


@pytest.fixture(scope="module")
def finished(newsgroups, tmp_path_factory):
    out = tmp_path_factory.mktemp("newsgroups")
    return newsgroups(out), out


@pytest.fixture(scope="module")
def results(finished):
    return pd.read_csv(finished[1] / "results.csv")


@pytest.fixture
def lime_runs(monkeypatch):
    """The `num_samples` of each call of lime."""
    runs, explain = [], LimeTextExplainer.explain_instance

    def counted(self, text, predict, **options):
        runs.append(options["num_samples"])
        return explain(self, text, predict, **options)

    monkeypatch.setattr(LimeTextExplainer, "explain_instance", counted)
    return runs


def test_a_posts_figures_follow_the_recipe(results, posts_folder, papers_mmd2):
    train, test = load_posts(posts_folder)
    svm, post, n = fit_svm(train), test.texts[4], 20
    options = {"explain_kwargs": {"num_samples": 30}, "random_state": task_seed(0, 4)}
    drawn = sample_lime(svm, post, LimeTextExplainer(), **options)
    column = list(svm.classes_).index(drawn.label)
    distances = cosine_distances(svm[0].transform([post]), svm[0].transform(train.texts))
    nearest = [train.texts[i] for i in distances[0].argsort()]
    row = results.set_index(["instance", "n"]).loc[test.names[4], n]

    compared = {"": drawn.samples[:n], "next_": nearest[n : 2 * n], "copies_": [post] * n}
    for prefix, texts in compared.items():
        counts = (svm[0].transform(side).toarray() for side in (texts, nearest[:n]))
        outputs = (svm.predict_proba(side)[:, column] for side in (texts, nearest[:n]))
        assert row[f"{prefix}data_shift"] == pytest.approx(papers_mmd2(*counts))
        assert row[f"{prefix}label_shift"] == pytest.approx(papers_mmd2(*outputs))

    terms = drawn.explanation.as_list(column)
    surrogate = [sum(w for word, w in terms if word in text.split()) for text in nearest[:n]]
    errors = svm.predict_proba(nearest[:n])[:, column] - surrogate
    errors -= drawn.explanation.intercept[column]
    assert row["rmse_real"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert row["label"] == svm.predict([post])[0]


@pytest.mark.parametrize("shift", ["data_shift", "label_shift"])
def test_the_tables_are_on_the_papers_scale(finished, results, shift):
    table = pd.read_csv(finished[1] / f"{shift}.csv")
    assert list(table.columns) == ["n", "tests", "rejected", "mean", "sd"]
    assert list(table["n"]) == [2, 20, 30]
    for n, *figures in table.itertuples(index=False):
        rows = results[results["n"] == n]
        scaled, rejected = n / 2 * rows[shift].to_numpy(), sum(rows[f"{shift}_pvalue"] <= 0.05)
        assert_allclose(figures, [6, rejected, scaled.mean(), scaled.std(ddof=1)])


def test_a_perfect_correlation_of_four_posts_has_two_chances_in_24():
    columns = ["data_shift", "label_shift", "score", "rmse_samples", "rmse_real"]
    results = pd.DataFrame(dict.fromkeys(columns, np.arange(4.0))).assign(n=20)
    np.testing.assert_allclose(correlations(results)["pvalue"], [2 / 24] * 6)


def test_correlations_are_of_ranks(finished, results):
    table = pd.read_csv(finished[1] / "correlations.csv", index_col=["n", "shift", "fidelity"])
    ranks = results.loc[results["n"] == 20, ["label_shift", "rmse_real"]].rank()
    expected = np.corrcoef(ranks.T)[0, 1]
    assert table.loc[(20, "label_shift", "rmse_real"), "spearman"] == pytest.approx(expected)


def test_a_control_that_cannot_be_formed_has_no_tests(finished):
    controls = pd.read_csv(finished[1] / "controls.csv")
    missing = controls.loc[controls["tests"] == 0, ["control", "n"]]
    assert set(missing.itertuples(index=False, name=None)) == {("halves", 2), ("next", 30)}


def test_it_prints_the_published_figures_and_why_nothing_rejects_at_two(finished, results):
    words, _ = finished
    assert "417/717 0.42 ± 0.34" in words
    assert "717/717 5.56 ± 1.58" in words
    assert "at least 1/3" in words
    assert results.loc[results["n"] == 2, "data_shift_pvalue"].min() >= 1 / 3 - 1e-12


def test_lime_runs_once_for_each_post_of_the_subset(newsgroups, lime_runs, tmp_path):
    newsgroups(tmp_path, "--limit", 2)
    assert lime_runs == [30, 30]


def test_an_interrupted_run_resumes_and_ends_with_the_same_numbers(
    newsgroups, finished, lime_runs, tmp_path, monkeypatch
):
    tests = recipe.shift_tests

    def interrupted(*arguments):
        if len(lime_runs) == 3:
            raise KeyboardInterrupt
        return tests(*arguments)

    monkeypatch.setattr(recipe, "shift_tests", interrupted)
    assert "To resume" in newsgroups(tmp_path, code=130)
    newsgroups(tmp_path)
    assert len(lime_runs) == 6 + 1
    assert (tmp_path / "results.csv").read_bytes() == (finished[1] / "results.csv").read_bytes()


@pytest.mark.parametrize("option", [("--n", 10), ("--limit", 3), ("--seed", 1)])
def test_a_checkpoint_from_other_options_is_refused(newsgroups, finished, option):
    assert "differs in its" in newsgroups(finished[1], *option, code=2)


def test_a_post_without_words_is_skipped_and_the_rest_go_on(newsgroups, posts_folder, tmp_path):
    data = shutil.copytree(posts_folder, tmp_path / "data")
    (data / "20news-bydate-test/alt.atheism/100").write_text("?!")
    words = newsgroups(tmp_path / "out", "--data", data, "--n", 5)
    assert "Skipped 1 instance: the document has no words" in words
    assert list(pd.read_csv(tmp_path / "out/data_shift.csv")["tests"]) == [5]


def test_more_neighbors_than_posts_are_refused(newsgroups, tmp_path):
    assert "50 training posts" in newsgroups(tmp_path, "--n", 50, code=2)


def test_on_real_posts_lime_is_always_rejected_at_the_published_level(
    reproduce, real_data, tmp_path
):
    data = real_data / "20news-bydate-atheism-christian.tar.gz"
    reproduce("newsgroups", "--data", data, "--limit", 40, "--n", "20,100", "--out", tmp_path)
    table = pd.read_csv(tmp_path / "data_shift.csv")
    assert list(table["rejected"]) == [40, 40]
    published, standard_error = np.array([5.56, 24.77]), np.array([1.58, 8.00]) / np.sqrt(40)
    assert (abs(table["mean"] - published) < 3 * standard_error).all()
    halves = pd.read_csv(tmp_path / "controls.csv").query("control == 'halves'")
    assert halves["rejected"].sum() < 0.12 * halves["tests"].sum()
