from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fast_mmd import LocalExplainer, audit_tabular


def impossible_of(report):
    (found,) = report._record.impossible
    return found


def audit_file(path, target, quick, **options):
    table = pd.read_csv(path, na_values="?")
    train, held_out = table[:500], table[500:].drop(columns=target)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        remainder="passthrough",
    )
    model = make_pipeline(encoder, RandomForestClassifier(10, random_state=0))
    model.fit(train.drop(columns=target), train[target])
    return audit_tabular(model, held_out[5:], held_out[:5], **quick, **options)


def test_a_few_valued_column_is_named_until_it_is_declared_categorical(quick, spy):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.normal(size=200), "kids": ([1] * 6 + [2] * 2 + [3] * 2) * 20})
    model = spy(lambda rows: rows["size"])
    report = audit_tabular(model, table, table[:1], **quick)
    (kids,) = impossible_of(report).values
    assert (kids.column.value, kids.example, kids.low, kids.high) == ("kids", 0, 1, 3)
    assert kids.few_valued
    assert kids.share == np.mean(max(model.batches, key=len)["kids"][1:51] == 0) > 0.4
    assert report.to_frame()["impossible_share"][0] == kids.share

    cured = audit_tabular(model, table, table[:1], categorical="kids", **quick)
    assert impossible_of(cured).share == 0


def test_pairs_and_their_leave_one_out_rate_match_a_count_by_hand(quick, spy):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(list("abcdef"), (60, 3)), columns=["u", "v", "w"])
    table["x"] = rng.normal(size=60)
    model = spy(lambda rows: rows["x"])
    found = impossible_of(audit_tabular(model, table, table[:2], n_neighbors=40, **quick))
    samples = pd.concat([batch[1:41] for batch in model.batches if len(batch) == 300])

    def unseen(row, real, pair):
        return not (real[list(pair)] == row[list(pair)]).all(axis=1).any()

    pairs = list(combinations("uvw", 2))
    sampled = np.array([[unseen(row, table, p) for p in pairs] for _, row in samples.iterrows()])
    left_out = np.array([[unseen(r, table.drop(i), p) for p in pairs] for i, r in table.iterrows()])
    assert found.pair_share == sampled.any(axis=1).mean()
    assert found.real_pair_share == left_out.any(axis=1).mean()
    assert found.real_value_share == 2 / 60
    assert len(found.pairs) == 3
    for pair in found.pairs:
        names = tuple(key.value for key in pair.columns)
        assert pair.share == sampled[:, pairs.index(names)].mean()
        assert pair.real_share == left_out[:, pairs.index(names)].mean()
        assert unseen(pd.Series(pair.example, names), table, names)


def test_a_category_that_only_the_explainer_knows_is_an_impossible_value(loan_model, loans, quick):
    explainer = LocalExplainer(loans[:200], sampler="gower")
    reference = loans[200:].query("job != 'retired'")
    found = impossible_of(
        audit_tabular(loan_model, reference, loans[:1], explainer=explainer, **quick)
    )
    job = found.values[0]
    assert (job.column.value, job.example, job.low, job.few_valued) == (
        "job",
        "retired",
        None,
        False,
    )


def test_german_credit_has_impossible_counts_of_dependents_and_credits(real_data, quick):
    report = audit_file(real_data / "german_credit.csv", "credit_risk", quick)
    values = {found.column.value: found for found in impossible_of(report).values}
    assert values["n_dependents"].share == pytest.approx(0.84, abs=0.06)
    for name in "n_dependents", "n_credits":
        assert values[name].few_valued
        assert name in str(report)


def test_adult_has_far_more_impossible_pairs_than_its_own_rows(real_data, quick):
    found = impossible_of(audit_file(real_data / "adult.csv", "income", quick))
    assert found.pair_share > 10 * found.real_pair_share > 0
    worst = [{key.value for key in pair.columns} for pair in found.pairs[:3]]
    assert {"marital_status", "relationship"} in worst
