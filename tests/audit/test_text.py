import numpy as np
import pandas as pd
import pytest
from lime.lime_tabular import LimeTabularExplainer
from lime.lime_text import LimeTextExplainer
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from fast_mmd import audit_text, mmd2

rng = np.random.default_rng(0)
WORDS = np.array([f"word{i}" for i in range(60)])
TOPICS = np.arange(82) % 2
POSTS = [" ".join(rng.choice(WORDS[20 * topic : 20 * topic + 40], 25)) for topic in TOPICS]
REFERENCE, INSTANCES = POSTS[2:], POSTS[:2]


def lengths(texts):
    return [len(text) for text in texts]


@pytest.fixture(scope="module")
def pipeline():
    return make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(POSTS, WORDS[TOPICS])


def test_shift_is_measured_in_tf_idf_against_the_nearest_documents(pipeline, quick, spy):
    model = spy(pipeline.predict_proba)
    found = audit_text(model, REFERENCE, INSTANCES[0], **quick).to_frame().iloc[0]
    tf_idf = TfidfVectorizer().fit(REFERENCE)
    real, x, z = (
        tf_idf.transform(texts).toarray()
        for texts in (REFERENCE, INSTANCES[:1], model.batches[1][1:21])
    )
    nearest = np.linalg.norm(real - x, axis=1).argsort()[:20]
    assert found["data_shift"] == pytest.approx(mmd2(z, real[nearest]))
    assert found["distance_ratio"] < 1
    assert pd.isna(found["impossible_share"])


def test_lists_arrays_and_series_give_the_same_figures(pipeline, quick):
    expected = audit_text(pipeline, REFERENCE, INSTANCES, **quick).to_frame()
    assert expected["label"].tolist() == ["word0", "word1"]
    found = audit_text(pipeline, np.array(REFERENCE), np.array(INSTANCES), **quick).to_frame()
    pd.testing.assert_frame_equal(found, expected)
    found = audit_text(pipeline, pd.Series(REFERENCE), pd.Series(INSTANCES, [7, 9]), **quick)
    pd.testing.assert_frame_equal(found.to_frame(), expected.assign(instance=[7, 9]))


def test_a_model_of_one_word_is_explained_faithfully_on_real_documents(quick):
    def model(texts):
        return [float("word25" in text.split()) for text in texts]

    found = audit_text(model, REFERENCE, "word25 word2 word30 word31", **quick).to_frame()
    assert found["rmse_real"][0] < 0.05 < 0.5 < found["rmse_constant"][0]


def test_documents_without_words_are_skipped_and_the_rest_go_on(pipeline, quick):
    report = audit_text(pipeline, REFERENCE, ["", None, "... !", "word3", POSTS[0]], **quick)
    found = report.to_frame()
    assert found["skipped"][:3].tolist() == ["the document is empty"] * 2 + [
        "the document has no words"
    ]
    assert found["data_shift"].notna().tolist() == [False, False, False, True, True]
    assert "only one word" in report._record.notes[0].text


def test_a_short_document_gets_a_note_on_its_blank_samples(pipeline, quick):
    report = audit_text(pipeline, REFERENCE, ["word3 word4"], **quick)
    assert "removes every word" in report._record.notes[0].text


def test_an_audit_in_which_everything_is_skipped_still_reports(pipeline, quick):
    assert "empty" in str(audit_text(pipeline, REFERENCE, [""], **quick))


def test_blank_reference_documents_are_nobodys_neighbors(pipeline, quick):
    found = audit_text(pipeline, ["", np.nan, " -- ", "…"] * 5 + REFERENCE, INSTANCES, **quick)
    assert found._record == audit_text(pipeline, REFERENCE, INSTANCES, **quick)._record


@pytest.mark.parametrize(
    ("words", "joiner", "char_level"),
    [
        ("кошка собака дом окно река лес поле небо", " ", False),
        ("قطة كلب بيت نافذة نهر غابة حقل سماء", " ", False),
        ("बिल्ली कुत्ता पानी नदी हवा रोटी किताब दिन", " ", False),
        ("猫 狗 家 窗 河 林 田 天", "", True),
        ("🐈 🐕 🏠 🪟 🌊 🌲 🌾 🌙", "", True),
    ],
)
def test_any_script_finds_neighbors_on_the_same_topic(words, joiner, char_level, quick):
    words, rng = words.split(), np.random.default_rng(0)
    texts = [joiner.join(rng.choice(words[4 * t : 4 * t + 4], 12)) for t in TOPICS]

    def topic(texts):
        return [float(any(word in text for word in words[:4])) for text in texts]

    explainer = LimeTextExplainer(char_level=char_level)
    found = audit_text(topic, texts[1:], texts[0], explainer=explainer, **quick).to_frame()
    assert found["rmse_constant"][0] == 0
    assert found["shift_ratio"].notna().all()


def test_a_huge_sparse_embedding_is_never_made_dense(quick, monkeypatch):
    def narrow_toarray(matrix, *args, original=sparse.csr_array.toarray, **kwargs):
        assert matrix.shape[1] < 1000
        return original(matrix, *args, **kwargs)

    monkeypatch.setattr(sparse.csr_array, "toarray", narrow_toarray)
    embed = HashingVectorizer(n_features=2**20).transform
    found = audit_text(lengths, REFERENCE, INSTANCES, embed=embed, metric="cosine", **quick)
    assert found.to_frame()["shift_ratio"].notna().all()


def test_an_explanation_by_position_has_no_error_on_real_documents(pipeline, quick):
    explainer = LimeTextExplainer(bow=False)
    report = audit_text(pipeline, REFERENCE, INSTANCES[:1], explainer=explainer, **quick)
    (measures,) = report._record.instances[0].measures
    assert measures.rmse_real is None
    assert "bow=False" in measures.undefined["rmse_real"]
    assert measures.rmse_samples > 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"reference": pd.DataFrame({"text": POSTS})}, TypeError, "select the column"),
        ({"reference": [*POSTS, b"raw"]}, TypeError, r"reference\[82\] .* decode it"),
        ({"reference": ["", " "]}, ValueError, "no document with any words"),
        ({"instances": []}, ValueError, "instances is empty"),
        ({"instances": 3}, TypeError, "instances must be a list"),
        ({"explainer": LimeTabularExplainer(np.eye(2))}, TypeError, "must be a LimeTextExplainer"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, error, message, never_called):
    with pytest.raises(error, match=message):
        audit_text(**{"model": never_called, "reference": POSTS, "instances": POSTS} | arguments)


@pytest.mark.parametrize(
    ("document", "split", "cut"),
    [
        ("अच्छा किताब कहानी", r"\W+", True),
        ("अच्छा किताब कहानी", r"\s+", False),
        ("so ❤️ it", r"\W+", False),
    ],
)
def test_words_that_lime_cuts_at_their_vowel_signs_get_a_warning(quick, document, split, cut):
    explainer = LimeTextExplainer(split_expression=split)
    report = audit_text(lengths, REFERENCE, document, explainer=explainer, **quick)
    assert ("fragments" in str(report)) is cut
