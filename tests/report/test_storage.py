import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fast_mmd import AuditReport, audit_images, audit_tabular, audit_text
from report.made_up import instance, report, words

# Written by release 0.1.0. Every later release must read it, so never write it again.
VERSION_1 = Path(__file__).with_name("report_version_1.json")


def table_audit():
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"x": generator.normal(size=60), "kind": generator.choice(["a", "é"], 60)},
        index=pd.date_range("2024-01-01", periods=60, tz="Europe/Paris"),
    )
    return audit_tabular(lambda batch: batch["x"] ** 2, rows, rows.head(2), random_state=0)


def text_audit():
    def model(texts):
        return [[1 - ("good" in text), "good" in text] for text in texts]

    generator = np.random.default_rng(0)
    texts = [" ".join(generator.choice(["good", "bad", "$x$", "long"], 5)) for _ in range(24)]
    options = {"explain_kwargs": {"num_samples": 50}, "random_state": 0}
    return audit_text(model, texts, ["a good long film", ""], **options)


def image_audit():
    def model(batch):
        red = np.asarray(batch)[:, :8, :, 0].mean(axis=(1, 2)) / 255
        return np.column_stack([red, 1 - red])

    blocks = np.random.default_rng(0).integers(256, size=(21, 2, 2, 3), dtype=np.uint8)
    images = blocks.repeat(8, axis=1).repeat(8, axis=2)
    options = {"explain_kwargs": {"num_samples": 20}, "random_state": 0}
    return audit_images(model, images[1:], images[:1], embed=np.asarray, **options)


def pictures(audit):
    """The pixels of the audit's default plot and of its first instance's."""
    drawn = []
    for ax in (audit.plot(), audit.plot_instance(audit.to_frame()["instance"][0])):
        pixels = io.BytesIO()
        ax.figure.savefig(pixels, format="raw", dpi=40)
        drawn.append(pixels.getvalue())
    return drawn


@pytest.mark.parametrize("make", [table_audit, text_audit, image_audit])
def test_a_loaded_report_prints_plots_and_renders_as_the_original(make, tmp_path, monkeypatch):
    monkeypatch.setattr("fast_mmd._report.page._WORST_SHOWN", 1)  # Figures are slow.
    original = make()
    original.save(tmp_path / "report.json")
    loaded = AuditReport.load(tmp_path / "report.json")
    assert str(loaded) == str(original)
    for method in ("to_frame", "summary", "features", "correlations"):
        frames = getattr(loaded, method)(), getattr(original, method)()
        pd.testing.assert_frame_equal(*frames, check_exact=True)
    assert pictures(loaded) == pictures(original)
    original.to_html(tmp_path / "original.html")
    loaded.to_html(tmp_path / "loaded.html")
    assert (tmp_path / "loaded.html").read_bytes() == (tmp_path / "original.html").read_bytes()


def test_a_version_1_file_is_still_read(tmp_path):
    audit = AuditReport.load(VERSION_1)
    stored = json.loads(VERSION_1.read_text())["audit"]["instances"]
    frame = audit.to_frame()
    assert frame["rmse_real"].tolist() == [m["rmse_real"] for i in stored for m in i["measures"]]
    assert frame["explainer"].unique().tolist() == ["lime", "tree"]
    assert frame["instance"].unique().tolist() == ["loan 0", "loan 1"]
    assert "categorical=['children']" in words(audit)
    assert audit.plot_instance("loan 1", explainer="tree").has_data()


def test_a_report_can_cross_to_another_process():
    audit = report([instance(("a", 1))])
    assert str(pickle.loads(pickle.dumps(audit))) == str(audit)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is damaged, or is not a report"),
        (lambda text: text[:-100], "is damaged, or is not a report"),
        (lambda text: "[" * 100_000, "is damaged, or is not a report"),
        (lambda text: '{"name": "other"}', "is not a report that AuditReport.save wrote"),
        (lambda text: text.replace('"version":1', '"version":2'), "version 2, which is newer"),
        (lambda text: text.replace('"version":1', '"version":"1"'), "is damaged"),
        (lambda text: text.replace('"score":0.5', '"score":NaN'), r"is damaged.*\.score"),
        (lambda text: text.replace('"seed"', '"sead"'), "is damaged.*seed"),
        (lambda text: text.replace('"n_neighbors":20', '"n_neighbors":21'), "is damaged"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(tmp_path, damage, message):
    path = tmp_path / "report.json"
    report([instance(0)]).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=rf"report\.json .*{message}"):
        AuditReport.load(path)


def test_a_pickled_report_names_no_other_class_of_the_package():
    assert pickle.dumps(report([instance(0)])).count(b"fast_mmd") == 1
