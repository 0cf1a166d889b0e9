import numpy as np
import pandas as pd
import pytest
from lime.lime_tabular import LimeTabularExplainer
from PIL import Image
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split


@pytest.fixture(scope="module")
def finished(reproduce, tmp_path_factory):
    out = tmp_path_factory.mktemp("iris")
    return reproduce("iris", "--out", out), out


def test_it_prints_both_tests_and_draws_the_panels(finished):
    words, out = finished
    assert "lime 20 data shift" in words
    assert "lime 20 label shift" in words
    with Image.open(out / "iris.png") as figure:
        assert figure.width > 2 * figure.height


def test_the_figures_are_those_of_lime_and_the_textbook_formula(finished, papers_mmd2):
    x, y = load_iris(return_X_y=True)
    train, test, species, _ = train_test_split(x[:, 2:], y, random_state=0)
    forest = RandomForestClassifier(random_state=0).fit(train, species)
    seen = []

    def predict(rows):
        seen.append(rows[:20])
        return forest.predict_proba(rows)

    LimeTabularExplainer(train, random_state=0).explain_instance(test[10], predict)
    (samples,), (label,) = seen, forest.predict(test[10:11])
    neighbors = train[np.argsort(np.linalg.norm(train - test[10], axis=1), kind="stable")[:20]]
    means = samples.copy()
    for j, column in enumerate(train.T):
        edges = np.percentile(column, [25, 50, 75])
        quartile_means = pd.Series(column).groupby(np.searchsorted(edges, column)).mean()
        means[:, j] = quartile_means[np.searchsorted(edges, samples[:, j])]

    results = pd.read_csv(finished[1] / "results.csv", index_col="samples")
    for name, rows in (("lime", samples), ("quartile means", means)):
        outputs = (forest.predict_proba(flowers)[:, label] for flowers in (rows, neighbors))
        assert results.loc[name, "data_shift"] == pytest.approx(papers_mmd2(rows, neighbors))
        assert results.loc[name, "label_shift"] == pytest.approx(papers_mmd2(*outputs))


def test_without_out_other_options_get_another_folder(reproduce, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reproduce("iris", "--n", "5,10", "--seed", 3)
    results = pd.read_csv(tmp_path / "fast-mmd-out/iris-n5_10-seed3/results.csv")
    assert set(results["n"]) == {5, 10}


def test_more_neighbors_than_flowers_are_refused(reproduce, tmp_path):
    assert "only 112 training flowers" in reproduce("iris", "--n", 113, "--out", tmp_path, code=2)


def test_an_unrelated_file_is_not_overwritten(reproduce, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert "choose another folder" in reproduce("iris", "--out", tmp_path, code=2)
    assert (tmp_path / "results.csv").read_text() == "mine"
