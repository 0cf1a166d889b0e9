"""The public audits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fast_mmd._atomic import PathLike
from fast_mmd._audit.candidates import read_comparison
from fast_mmd._audit.inputs import Request, Sizes, read_images, read_table, read_text
from fast_mmd._audit.pipeline import run_audit
from fast_mmd._domains import Embed
from fast_mmd._domains.schema import Categorical
from fast_mmd._options import RandomState
from fast_mmd._progress import Progress
from fast_mmd._report import AuditReport


def audit_tabular(
    model: Any,
    reference: Any,
    instances: Any,
    *,
    explainer: Any = None,
    n_neighbors: Sizes = None,
    categorical: Categorical = None,
    ignore: Categorical = None,
    top_k: int = 3,
    by: Any = None,
    evidence: bool = False,
    label: Any = None,
    embed: Embed = None,
    metric: Any = "euclidean",
    explain_kwargs: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    n_permutations: int = 999,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    checkpoint: PathLike | None = None,
) -> AuditReport:
    """Judge whether a tabular model's explanations deserve trust.

    Each instance is explained, and the explanation is scored: whether its top columns are the
    model's reasons for that instance, in the directions that it claims, whether its weights hold on
    real neighbors, and whether another run would agree.
    `AuditReport.verdict` pools those scores. To show why they are low, n of the explainer's
    samples are compared with the instance's n nearest rows in `reference`, by MMD tests of the
    inputs (data shift) and of the model's outputs (label shift) [1]_.

    Parameters
    ----------
    model : estimator or callable
        A fitted classifier, regressor or pipeline, or a function from rows to probabilities or
        values. It gets rows in the form of `reference`, with integer columns as floats.
    reference : DataFrame or array
        Real rows to draw neighbors from, best ones that the model was not trained on: a forest's
        memory of its training rows looks like label shift. One row identical to the instance is
        left out. A missing category is a category of its own. For a missing number, lime and the
        default embedding see the column's median.
    instances : DataFrame, Series or array
        The rows to explain.
    explainer : optional
        By default, lime's default explainer built on `reference`. Yours is copied, not changed.
        It may be a LimeTabularExplainer, whose ``categorical_names`` give its categories' codes;
        a `LocalExplainer`; one of shap's; attributions, as a shap.Explanation, frame or array with
        a row for each instance, alone or in `Attributions`;
        a function ``explain(predict, instance, seed)`` that returns a weight for each column;
        or a dict of any of these by name.
    n_neighbors : int or list of int, optional
        The n to compare at. By default a quarter of `reference`, at most 100.
    categorical : list of names or positions, optional
        Numeric columns to treat as categories, besides those that the explainer has as such.
    ignore : list of names or positions, optional
        Columns that reach the model with the instance's value, and are neither sampled nor
        embedded, such as an identifier. If the model leans on one, no reasons can pass.
    top_k : int, default 3
        How many of an explanation's largest terms are scored. At most, half of the columns are.
        A list of reasons is also checked past them.
    by : column name, or a label for each instance, optional
        Segments that each get a verdict, in `AuditReport.segments`. The column may be an ignored
        one. Numbers with more than ten values are split at their median.
    evidence : bool, default False
        Whether the report keeps each instance's values and its three nearest real rows, for its
        page to show.
    label : optional
        A value of the estimator's ``classes_``, or a column of the function's output. By
        default, each instance's predicted class.
    embed : callable or "model", optional
        Maps rows to the vectors in which neighbors are found and data shift is tested. "model"
        means that `model` returns ``(predictions, embeddings)``. By default, numbers are
        standardized and categories are one-hot encoded, scaled by 1/√2.
    metric : str or callable, default "euclidean"
        The scikit-learn metric that picks the neighbors. Nothing else uses it.
    explain_kwargs : dict, optional
        Passed to lime's ``explain_instance`` or to shap's call, such as
        ``{"num_features": 5}``.
    alpha : float, default 0.05
        The level at which the report counts a test as rejecting.
    n_permutations : int, default 999
        The random splits in each test.
    random_state : int, Generator or RandomState, optional
        The seed, from which each instance gets its own. The report records the one used.
    n_jobs : int, optional
        The number of joblib workers, or -1 for all cores. It does not change the numbers. For
        Dask, call within ``joblib.parallel_config(backend="dask")``.
    progress : bool or "auto", default "auto"
        Whether to show a bar. "auto" does on a terminal or in a notebook, after a moment.
    checkpoint : path, optional
        A file that keeps each finished instance, so that the same call resumes after any
        interruption. One from other data, model or settings is refused.

    Returns
    -------
    AuditReport

    See Also
    --------
    compare_explainers : Audit lime beside the remedies.

    References
    ----------
    .. [1] Rahnama and Boström, "A study of data and label shift in the LIME framework", 2019.
           arXiv:1910.14421.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from fast_mmd import audit_tabular
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = GaussianNB().fit(X[::2], y[::2])
    >>> report = audit_tabular(model, X[1::2], X.loc[[1, 91, 161]], random_state=0)
    >>> report.to_frame()[["instance", "n_neighbors", "label", "data_shift_pvalue"]]
       instance  n_neighbors  label  data_shift_pvalue
    0         1           22      0              0.001
    1        91           22      1              0.001
    2       161           22      2              0.001
    """
    return run_audit(Request(**locals()), read_table)


def audit_text(
    model: Any,
    reference: Any,
    instances: Any,
    *,
    explainer: Any = None,
    n_neighbors: Sizes = None,
    top_k: int = 3,
    by: Any = None,
    evidence: bool = False,
    label: Any = None,
    embed: Embed = None,
    metric: Any = "euclidean",
    explain_kwargs: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    n_permutations: int = 999,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    checkpoint: PathLike | None = None,
) -> AuditReport:
    """Judge whether a text model's explanations deserve trust.

    Parameters
    ----------
    model : estimator or callable
        A fitted pipeline of scikit-learn's, one of Hugging Face's for text classification, or a
        function from a list of strings to probabilities or values.
    reference : list, array or Series of str
        Real documents to draw neighbors from. Those without words are left out: they embed at
        the origin, which is nearer to most documents than any real one is.
    instances : str, or list, array or Series of str
        The documents to explain. One without words is skipped, and the report says so.
    explainer : optional
        By default, lime's default explainer. It may be a LimeTextExplainer; one of shap's with a
        text masker; attributions, alone or in `Attributions`, as a shap.Explanation or a list with
        each document's dict of words and weights, or its (token, weight) pairs in order;
        a function ``explain(predict, instance, seed)`` that gets a list of one document and
        returns its attributions; or a dict of any of these by name. Tokens are summed into words.
    embed : callable or "model", optional
        Maps a list of strings to dense or sparse vectors. By default, L2-normalized TF-IDF of
        the words in `reference`, or of characters for scripts such as Chinese, Thai and Hindi.
    by : a label for each instance, optional
        As for `audit_tabular`.
    evidence : bool, default False
        Whether the report keeps each document and its three nearest real ones, for its page to
        show with the words colored.
    n_neighbors, top_k, label, metric, explain_kwargs, alpha, n_permutations : optional
        As for `audit_tabular`.
    random_state, n_jobs, progress, checkpoint : optional
        As for `audit_tabular`.

    Returns
    -------
    AuditReport

    Examples
    --------
    >>> from fast_mmd import audit_text
    >>> reviews = [f"a {a} {b}" for a in ("good", "dull", "long") for b in ("film", "book", "play")]
    >>> def liking(texts):
    ...     return [float("good" in text) for text in texts]
    >>> report = audit_text(liking, reviews, ["a good song", "?!"], n_neighbors=4, random_state=0)
    >>> results = report.to_frame()
    >>> bool(results["rmse_real"][0] < 0.1), results["skipped"][1]
    (True, 'the document has no words')
    """
    return run_audit(Request(**locals()), read_text)


def audit_images(
    model: Any,
    reference: Any,
    instances: Any,
    *,
    explainer: Any = None,
    n_neighbors: Sizes = None,
    top_k: int = 3,
    by: Any = None,
    evidence: bool = False,
    label: Any = None,
    embed: Embed = None,
    metric: Any = "euclidean",
    explain_kwargs: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    n_permutations: int = 999,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    checkpoint: PathLike | None = None,
) -> AuditReport:
    """Judge whether an image model's explanations deserve trust.

    Real images share no superpixels with the instance, so ``fit_real`` and ``rmse_real`` are
    missing. Only one batch of images is in memory at a time.

    Parameters
    ----------
    model : estimator or callable
        A Hugging Face pipeline for image classification, or a function from an array of shape
        (n, height, width, 3) to probabilities or values. Images keep their size and dtype. Gray
        becomes RGB, and an alpha channel is dropped.
    reference : array, or list or Series of arrays, Pillow images or paths
        Real images to draw neighbors from.
    instances : one image, or images as for `reference`
        The images to explain.
    explainer : optional
        By default, lime's default explainer. It may be a LimeImageExplainer; one of shap's with an
        image masker; attributions, alone or in `Attributions`, as a shap.Explanation or a map for
        each image, of any resolution and with or without channels;
        a function ``explain(predict, instance, seed)`` that gets a batch of one image and returns
        its map; or a dict of any of these by name. Maps are summed over lime's superpixels, which
        "segmentation_fn" and "hide_color" in `explain_kwargs` set for any explainer.
    embed : callable or "model"
        Maps a batch of images to vectors. With "model", `model` returns
        ``(predictions, embeddings)`` and runs once for each image. Only a Hugging Face pipeline
        has a default: the square roots of its scores.
    by : a label for each instance, optional
        As for `audit_tabular`.
    evidence : bool, default False
        Whether the report keeps a small copy of each image and of its three nearest real ones, for
        its page to show with the named and the best superpixels outlined.
    n_neighbors, top_k, label, metric, explain_kwargs, alpha, n_permutations : optional
        As for `audit_tabular`.
    random_state, n_jobs, progress, checkpoint : optional
        As for `audit_tabular`.

    Returns
    -------
    AuditReport

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from fast_mmd import audit_images
    >>> digits = load_digits()
    >>> classifier = GaussianNB().fit(digits.data[:900], digits.target[:900])
    >>> def network(images):
    ...     pixels = images[..., 0].reshape(len(images), 64)
    ...     return classifier.predict_proba(pixels), pixels
    >>> images = digits.images[900:]
    >>> report = audit_images(network, images[1:], images[0], embed="model", random_state=0)
    >>> float(report.to_frame()["data_shift_pvalue"][0])
    0.001
    """
    return run_audit(Request(**locals()), read_images)


def compare_explainers(
    model: Any,
    reference: Any,
    instances: Any,
    *,
    explainer: Any = None,
    n_neighbors: Sizes = None,
    categorical: Categorical = None,
    ignore: Categorical = None,
    top_k: int = 3,
    by: Any = None,
    evidence: bool = False,
    label: Any = None,
    embed: Embed = None,
    metric: Any = "euclidean",
    explain_kwargs: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    n_permutations: int = 999,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    checkpoint: PathLike | None = None,
) -> AuditReport:
    """Audit lime beside the remedies, on the same instances and neighbors.

    `reference` is split at random: one half builds the explainers, and the other judges them.
    They are "lime", "lime-continuous" (without discretization), "lime-local" (also sampled around
    the instance, with a narrower kernel), and `LocalExplainer`s named "<sampler>+<surrogate>". If
    one is clearly better than the first, the report prints the code that builds it.

    Parameters
    ----------
    model, reference, instances
        As for `audit_tabular`.
    explainer : optional
        Yours, as for `audit_tabular`. It comes first, so that the others are set against it.
    n_neighbors : int or list of int, optional
        By default a quarter of the judging half, at most 100. The remedies are built with the
        same n, or with the largest of several.
    explain_kwargs : dict, optional
        ``num_features`` and ``num_samples`` go to every explainer, and the rest to lime's.
    categorical, ignore, top_k, by, evidence, label, embed, metric, alpha, n_permutations : optional
        As for `audit_tabular`.
    random_state, n_jobs, progress, checkpoint : optional
        As for `audit_tabular`.

    Returns
    -------
    AuditReport

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from fast_mmd import compare_explainers
    >>> X, y = load_wine(return_X_y=True)
    >>> report = compare_explainers(GaussianNB().fit(X, y), X[3:], X[:3], random_state=0)
    >>> shift = report.to_frame().groupby("explainer")["shift_ratio"].median()
    >>> bool(shift["swap+ridge"] < 0.5 < shift["lime"])
    True
    """
    return run_audit(Request(**locals()), read_comparison)
