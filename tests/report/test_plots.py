import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from report.made_up import causes, instance, report, skipped

AUDIT = report(
    [instance("a", rmse_real=0.1, shift_ratio=0.5), instance("b"), skipped("c", "it is empty")],
    **causes(),
)


def points(ax):
    return {each.get_label(): each.get_offsets().tolist() for each in ax.collections}


def test_plots_draw_on_the_given_axes_and_open_no_figure():
    left, right = Figure().subplots(1, 2)
    assert AUDIT.plot(ax=left) is left
    assert AUDIT.plot_instance("a", ax=right) is right
    assert plt.get_fignums() == []


def test_a_kind_in_the_place_of_the_axes_is_refused():
    with pytest.raises(TypeError, match="pass kind='columns'"):
        AUDIT.plot("columns")


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_the_legend_stays_on_the_users_figure(layout):
    figure, ax = plt.subplots(layout=layout)
    AUDIT.plot(ax)
    figure.canvas.draw()
    assert ax.get_legend().get_window_extent().y0 >= 0


def test_the_default_plot_sets_each_error_against_the_constants():
    assert points(AUDIT.plot()) == {
        "beats the constant (1)": [[0.25, 0.1]],
        "does not (1)": [[0.25, 0.3]],
    }


def test_the_columns_plot_leads_with_the_cause():
    ax = AUDIT.plot(kind="columns")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["children", "age"]
    assert [bar.get_width() for bar in ax.containers[0]] == [0.85, 0.2]
    assert ax.texts[0].get_text() == "84% impossible"


def test_several_explainers_get_a_row_each_unless_one_is_chosen():
    audit = report([instance(0, rmse_real=0.4), instance(0, "swap", rmse_real=0.1)])
    assert points(audit.plot())["median"] == [[0.4, 0], [0.1, 1]]
    assert points(audit.plot(explainer="swap"))["beats the constant (1)"] == [[0.25, 0.1]]


def test_without_fidelity_the_default_plot_is_the_shift():
    audit = report([instance(0, rmse_real=None, shift_ratio=30)], kind="image")
    np.testing.assert_array_equal(points(audit.plot())["median"], [[30, 0], [2, 1]])


def test_without_any_ratio_the_default_plot_is_the_papers_statistics():
    audit = report([instance(0, rmse_real=None, shift_ratio=None)], kind="image")
    assert points(audit.plot()) == {"one or none rejects (1)": [[0.2, 0.1]], "both reject (0)": []}


def test_an_instance_is_drawn_among_its_neighbors_against_the_model_and_as_terms():
    assert points(AUDIT.plot_instance("b"))["real neighbors"] == [[1, 3], [2, 4]]
    assert points(AUDIT.plot_instance("b", kind="fit"))["instance"] == [[0.9, 0.7]]
    bars = AUDIT.plot_instance("b", kind="terms").patches
    assert [bar.get_width() for bar in bars] == [0.4, -0.2]


@pytest.mark.parametrize("key", [np.int64(7), ("eu", 3), pd.Timestamp("2024-01-31"), 1.5])
def test_an_instance_is_found_by_its_value_in_the_frame(key):
    audit = report([instance(key)])
    assert str(key) in audit.plot_instance(audit.to_frame()["instance"][0]).get_title()


def test_dollar_signs_are_not_read_as_mathematics():
    name = r"$\nonsense{$"
    audit = report([instance(name, term=name)], **causes(name))
    for ax in (audit.plot(kind="columns"), audit.plot_instance(name, kind="terms")):
        svg = io.StringIO()
        with plt.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg, format="svg")
        assert f">{name}<" in svg.getvalue()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: AUDIT.plot(kind="pie"), "kind must be one of"),
        (lambda: AUDIT.plot(explainer="shap"), "explainer must be one of 'lime'"),
        (lambda: AUDIT.plot(n_neighbors=7), r"n_neighbors must be one of \[20\]"),
        (lambda: AUDIT.plot_instance(0), "instance 0 is not in this report.*'a', 'b'"),
        (lambda: AUDIT.plot_instance("c"), "skipped: it is empty"),
        (lambda: report([instance(0)], kind="text").plot(kind="columns"), "no figures for kind"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why_and_opens_no_figure(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert plt.get_fignums() == []
