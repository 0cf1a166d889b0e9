"""Weights of words and tokens, in every form, reach the words that they are for."""

import re

import joblib
import numpy as np
import pandas as pd
import pytest

from fast_mmd import Attributions, audit_text

EFFECTS = {"good": 3, "dull": -2, "long": 1, "plot": 0.5, "a": 0, "the": 0, "of": 0, "it": 0}
RNG = np.random.default_rng(0)
REVIEWS = [" ".join(RNG.choice(list(EFFECTS), 6, replace=False)) for _ in range(32)]
REFERENCE, INSTANCES = REVIEWS[12:], REVIEWS[:12]
QUICK = {"n_permutations": 9, "n_neighbors": 5, "random_state": 0}


def liking(texts):
    return np.array([sum(EFFECTS.get(w, 0) for w in re.findall(r"\w+", text)) for text in texts])


def two_classes(texts):
    return 0.5 + np.outer(liking(texts) - 1.75, [-0.1, 0.1])


def exact(texts, factor=1):
    return [{word: factor * EFFECTS[word] for word in text.split()} for text in texts]


def occlusion(predict, instance, seed):
    words = instance[0].split()
    without = [" ".join(other for other in words if other != word) for word in words]
    return list(zip(words, predict(instance) - predict(without), strict=True))


def audit(explainer, instances=INSTANCES, model=liking, **options):
    return audit_text(model, REFERENCE, instances, explainer=explainer, **QUICK | options)


def weights(report, position=0):
    return {word: weight for word, weight in report._record.instances[position].terms if weight}


def strength(report):
    return report.verdict().set_index("check")["value"]["strength"]


@pytest.mark.parametrize(
    ("document", "tokens", "expected"),
    [
        (
            "An unloved Café, an inn!",
            {"[CLS]": 9, "an": 1, "un": 2, "##loved": 3, "cafe": 4, ",": 9, "an ": 5, "[SEP]": 9},
            {"An": 1, "unloved": 5, "Café": 4, "an": 5},
        ),
        (
            "So naïve 好",
            {"<s>": 9, "So": 1, "Ġna": 2, "Ã¯": 3, "ve": 4, "Ġå¥": 5, "½": 6, "</s>": 9},
            {"So": 1, "naïve": 9, "好": 11},
        ),
        (
            "olé ok",
            {"▁ol": 1, "<0xC3>": 2, "<0xA9>": 3, "▁ok": 4, "<pad>": 9},
            {"olé": 6, "ok": 4},
        ),
        ("into in to", {"in": 1, "to</w>": 2, "in</w>": 4, "to": 8}, {"into": 3, "in": 4, "to": 8}),
        ("a ᚠᚢ b 🙂", {"a": 1, "[UNK]": 2, "b": 3, "<unk>": 9}, {"a": 1, "ᚠᚢ": 2, "b": 3}),
        (
            "well-made <br> it",
            {"well-made": 2, "<br>": 3, "it": 4},
            {"well": 1, "made": 1, "br": 3, "it": 4},
        ),
        ("ᚠᚢ street", {"[UNK]": 1, "[unk]": 2, "s": 3, "street": 4}, {"ᚠᚢ": 3, "street": 7}),
        ("a good plot", {"plot": 2, "a": 1}, {"plot": 2, "a": 1}),
    ],
    ids=["WordPiece", "bytes", "SentencePiece", "BPE", "unknown", "spaces", "twice", "lime's list"],
)
def test_tokens_are_summed_into_their_words(document, tokens, expected):
    assert weights(audit([list(tokens.items())], document)) == pytest.approx(expected)


def test_a_word_stands_for_its_other_cases_unless_they_have_weights():
    report = audit([{"good": 2, "dull": -1, "Dull": -4, "absent": 0}], "Good good dull Dull")
    assert weights(report) == {"Good": 1, "good": 1, "dull": -1, "Dull": -4}


def test_a_repeated_word_gets_the_sum_and_tokens_that_end_early_are_noted():
    report = audit([("good", 1), ("pl", 1), ("##ot", 2), ("good", 4)], "good plot good dull")
    assert weights(report) == {"good": 5, "plot": 3}
    assert "tokens end before the document" in " ".join(str(report).split())


def test_weight_on_symbols_is_noted_unless_they_are_parts():
    tokens = [("[CLS]", 9), ("good", 1), ("▁🙂", 2), ("plot", 1)]
    assert "on punctuation or a symbol" in audit(tokens, "good 🙂 plot")._record.notes[0].text
    report = audit(tokens, "good 🙂 plot", explain_kwargs={"split_expression": r"\s+"})
    assert (weights(report), report._record.notes) == ({"good": 1, "🙂": 2, "plot": 1}, ())


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ([("a", 1), ("du", 1), ("##sk", 1)], "token 2, '##sk', does not fit"),
        ({"good": 1}, "'good' is no word of the document"),
        ({"dull": np.nan}, "NaN"),
        ([0.1, 0.2], "must be a dict of words"),
        (None, "must be a dict of words"),
    ],
)
def test_what_does_not_fit_is_refused_by_instance(second, message, never_called):
    instances = pd.Series(["a good one", "a dull one"], ["x", "y"])
    with pytest.raises(ValueError, match=f"instance 'y': .*{message}"):
        audit([{"good": 1}, second], instances, never_called)
    with pytest.raises(ValueError, match=f"instance 'y': .*{message}"):
        audit(lambda _, one, seed: second if "dull" in one[0] else {}, instances)


def test_a_wrong_number_of_items_and_slopes_are_refused(never_called):
    with pytest.raises(ValueError, match="has 11 items, but instances has 12"):
        audit(exact(INSTANCES[1:]), model=never_called)
    with pytest.raises(ValueError, match="'slope' is not for text"):
        audit(Attributions(exact(INSTANCES), kind="slope"), model=never_called)


def test_documents_without_a_choice_of_words_are_skipped():
    report = audit([None, {"good": 1}, {"good": 1}], ["", "good good", "a good one"])
    assert report.to_frame()["skipped"].notna().tolist() == [True, True, False]


def test_a_series_is_matched_by_its_index():
    instances = pd.Series(INSTANCES, list("abcdefghijkl"))
    assert strength(audit(pd.Series(exact(INSTANCES), instances.index)[::-1], instances)) == 1


def test_classes_and_kinds_follow_the_rules_of_tables():
    praise = [[word for word in ("good", "long", "plot") if word in text] for text in INSTANCES]
    assert strength(audit(praise)) == pytest.approx(1)
    assert len(set(two_classes(INSTANCES).argmax(axis=1))) == 2
    both = [{word: [-w, w] for word, w in own.items()} for own in exact(INSTANCES)]
    for explainer, expected in [
        (exact(INSTANCES), 1),
        (exact(INSTANCES, -1), -1),
        (Attributions(exact(INSTANCES, -1), label=0), 1),
        (Attributions(exact(INSTANCES, -1), kind="importance"), 1),
        (both, 1),
        (occlusion, 1),
    ]:
        assert strength(audit(explainer, model=two_classes)) == pytest.approx(expected)


def test_the_shifts_are_of_what_a_function_sends_and_segments_get_verdicts():
    def copies(predict, instance, seed):
        predict(["good long"] * 40)
        return {}

    report = audit({"copies": copies, "given": exact(INSTANCES)}, by=["x", "y"] * 6)
    sent, given = report._record.instances[::12]
    assert set(sent.projection.samples.output) == {4}
    assert given.measures[0].data_shift is None
    assert len(report.segments().groupby(["explainer", "segment"])) == 4


def test_shaps_explainer_and_its_explanation_agree_on_jobs_dask_and_a_checkpoint(
    client, tmp_path, plain_shap
):
    def model(texts):  # Workers cannot import this module.
        good, dull = ([word in text for text in texts] for word in ("good", "dull"))
        return 0.5 + np.outer(np.array([good, dull]).T @ [3, -2] + 0.5, [-0.1, 0.1])

    explainer = plain_shap.Explainer(model, plain_shap.maskers.Text())
    values = explainer(INSTANCES, silent=True)
    explainers = {
        "run": explainer,
        "values": values,
        "one class": values[:, :, 1],
        "function": lambda predict, one, seed: {"a": seed * ("a" in one[0].split())},
    }
    report = audit(explainers, model=model, checkpoint=tmp_path / "kept")
    for position, text in enumerate(INSTANCES):
        sign = 1 if model([text])[0, 1] > 0.5 else -1
        expected = {word: sign * EFFECTS[word] / 10 for word in ("good", "dull") if word in text}
        for place in range(3):
            found = {
                k: w for k, w in weights(report, 12 * place + position).items() if abs(w) > 1e-9
            }
            assert found == pytest.approx(expected)
    assert not report._record.notes
    assert report.to_frame().query("explainer == 'run'")["data_shift"].notna().all()
    again = [audit(explainers, model=model, checkpoint=tmp_path / "kept")]
    with joblib.parallel_config(backend="threading"):
        again.append(audit(explainers, model=model, n_jobs=2))
    assert all(other._record.instances == report._record.instances for other in again)
    with joblib.parallel_config(backend="dask"):  # One instance, since each worker imports shap.
        far = audit(
            explainers | {"values": values[0], "one class": values[:1, :, 1]}, INSTANCES[:1], model
        )
    assert [one.terms for one in far._record.instances] == [
        one.terms for one in report._record.instances[::12]
    ]
    with pytest.raises(ValueError, match="explainer"):
        audit(explainers | {"values": values[:, :, 0]}, model=model, checkpoint=tmp_path / "kept")
    with pytest.raises(ValueError, match=r"instance 0: token \d"):
        audit(values[::-1], model=model)
