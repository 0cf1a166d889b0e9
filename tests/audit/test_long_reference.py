"""The model is asked about only the rows of a long table that the audit needs."""

import numpy as np
import pandas as pd
import pytest

from fast_mmd import audit_tabular
from fast_mmd._audit import neighborhood

N_ROWS = 30_000
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(N_ROWS, 4)), columns=list("abcd"))
OPTIONS = {"explain_kwargs": {"num_samples": 300}, "n_neighbors": 20, "random_state": 0}
OF_NEIGHBORS = ["data_shift", "label_shift", "label_shift_pvalue", "rmse_real", "fit_real"]


def model(rows):
    return 3 * rows["a"] + rows["b"] * rows["d"]


@pytest.fixture
def evaluate_every_row(monkeypatch):
    return lambda: monkeypatch.setattr(neighborhood, "_LONG_TABLE", N_ROWS)


def test_most_rows_never_reach_the_model():
    sizes = []

    def counting(rows):
        sizes.append(len(rows))
        return model(rows)

    report = audit_tabular(counting, TABLE, TABLE[:10], top_k=1, **OPTIONS)
    assert sum(sizes) < N_ROWS / 2
    outcomes = report.verdict().set_index("check")["outcome"]
    assert outcomes["sufficiency_model"] == outcomes["sufficiency_real"] == "pass"


@pytest.mark.parametrize("extra", [{}, {"ignore": ["d"]}, {"embed": np.tanh}])
def test_the_neighbors_get_their_own_outputs(evaluate_every_row, extra):
    def audit():
        return audit_tabular(model, TABLE, TABLE[-3:], **OPTIONS, **extra).to_frame()[OF_NEIGHBORS]

    sparing = audit()
    evaluate_every_row()
    pd.testing.assert_frame_equal(sparing, audit(), rtol=1e-12, atol=0)


def test_a_checkpoint_still_knows_the_model_by_every_row(evaluate_every_row, tmp_path):
    def audit(model):
        return audit_tabular(model, TABLE, TABLE[:2], checkpoint=tmp_path / "run.jsonl", **OPTIONS)

    first = audit(model)
    with pytest.raises(ValueError, match="differs in its model"):
        audit(lambda rows: model(rows) + 100 * (rows["c"] == TABLE["c"].max()))
    evaluate_every_row()
    pd.testing.assert_frame_equal(audit(model).to_frame(), first.to_frame())


def test_a_neighbor_without_an_output_skips_only_its_instance():
    instances = TABLE[:2] + 1e-6

    def failing(rows):
        return model(rows).mask(rows["a"] == TABLE["a"][0])

    report = audit_tabular(failing, TABLE, instances, **OPTIONS)
    assert report.to_frame()["label_shift"].notna().sum() == 1
    assert "NaN or infinity for one of its neighbors" in " ".join(str(report).split())


def test_a_checkpoint_names_any_row_without_an_output(tmp_path):
    def failing(rows):
        return model(rows).mask(rows["a"] == TABLE["a"][0])

    with pytest.raises(ValueError, match=r"NaN or infinity for 1 rows .* first at position 0:"):
        audit_tabular(failing, TABLE, TABLE[5:7], checkpoint=tmp_path / "run.jsonl", **OPTIONS)
