import math

import numpy as np
import pytest

from report.made_up import causes, instance, report, skipped


def test_summary_leaves_skipped_and_undefined_instances_out_of_its_shares():
    summary = report(
        [
            instance(0, rmse_real=0.1, data_shift=0.1, data_shift_pvalue=0.05),
            instance(1, rmse_real=0.25, data_shift=0.2, data_shift_pvalue=0.051),
            instance(2, rmse_real=None, data_shift=0.6, data_shift_pvalue=0.001),
            skipped(3, "it is empty"),
        ]
    ).summary()
    expected = {
        "instances": 3,
        "skipped": 1,
        "beats_constant": 1 / 2,
        "rmse_real": 0.175,
        "data_shift_rejected": 2 / 3,
        "data_shift_mean": 0.3,
        "data_shift_sd": 0.07**0.5,
        "label_shift_rejected": 0,
    }
    assert summary.iloc[0][list(expected)].to_dict() == pytest.approx(expected)


def test_summary_has_a_row_for_each_explainer_and_n_in_the_audits_order():
    summary = report([instance(0, name, sizes=(5, 20)) for name in ("z", "a")]).summary()
    keys = summary[["explainer", "n_neighbors"]].to_numpy().tolist()
    assert keys == [["z", 5], ["z", 20], ["a", 5], ["a", 20]]


def test_correlations_are_of_ranks_and_undefined_for_a_constant_figure():
    figures = zip([1, 2, 3, 400], [0.1, 0.3, 0.2, 0.4], strict=True)
    audit = report([instance(s, shift_ratio=s, data_shift=-s, rmse_real=e) for s, e in figures])
    spearman = audit.correlations().set_index("shift")["spearman"]
    by_hand = 1 - 6 * 2 / (4 * (4**2 - 1))
    np.testing.assert_allclose(
        spearman[["shift_ratio", "data_shift", "label_shift"]], [by_hand, -by_hand, np.nan]
    )


def test_features_lead_with_the_most_shifted_column():
    features = report([instance(0)], **causes()).features()
    rows = features[["column", "shift", "impossible_share"]].to_numpy().tolist()
    assert rows == [["children", 0.85, 0.84], ["age", 0.2, 0.0]]


def test_changing_a_frame_does_not_change_the_report():
    audit = report([instance(0)], **causes())
    before = str(audit)
    for frame in (audit.to_frame(), audit.summary(), audit.features()):
        frame["n_neighbors"] = 0
    assert str(audit) == before


@pytest.mark.parametrize("n", [3, 6, 9])
def test_a_perfect_correlation_is_as_likely_as_two_orders_among_all(n):
    audit = report([instance(i, shift_ratio=i, rmse_real=i / 10) for i in range(n)])
    pvalue = audit.correlations().set_index("shift")["pvalue"]["shift_ratio"]
    assert pvalue == pytest.approx(2 / math.factorial(n))
