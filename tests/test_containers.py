"""One table gives one result at every entry point, whatever holds it."""

import datetime as dt
import decimal
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shap
import xgboost
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from lime.lime_tabular import LimeTabularExplainer
from scipy import sparse

import fast_mmd
from fast_mmd._containers import is_lazy

FEW = {"num_samples": 40}
TEST = {"n_permutations": 39, "random_state": 0}

FRAMES = {
    "nullable": pd.DataFrame.convert_dtypes,
    "pandas with Arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=arrow_dtype),
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "table": pa.table,  # It stores the index.
    "batch": pa.RecordBatch.from_pandas,
    "dask": lambda frame: dd.from_pandas(frame, 2, sort=False),
}
ARRAYS = {
    "array": np.array,
    "nothing masked": np.ma.array,
    "dask array": lambda frame: da.from_array(frame.to_numpy(), chunks=(17, 2)),
}
COLUMNS = {
    "pandas": pd.Series,
    "polars": pl.from_pandas,
    "array": pa.array,
    "chunked": lambda cells: pa.chunked_array([cells[:9], cells[9:]]),
    "dask": lambda cells: dd.from_pandas(cells, 2, sort=False),
}


def arrow_dtype(dtype):
    return None if pa.types.is_dictionary(dtype) else pd.ArrowDtype(dtype)


def numbers(seed, n_rows=40):
    rng = np.random.default_rng(seed)
    index = 7 * rng.permutation(n_rows) + 1000 * seed
    return pd.DataFrame(rng.normal([0, 2, 4], size=(n_rows, 3)), index, list("abc"))


def mixed(seed):
    """A table with a missing cell in each column of its first row, and in some others."""
    rng, frame = np.random.default_rng(seed), numbers(seed)
    frame = frame.astype({"b": "float32"}).assign(
        count=pd.array(rng.integers(9, size=40), "Int64"),
        text=rng.choice(["x", "y", "z"], 40),
        level=pd.Categorical(rng.choice(["low", "high"], 40), ["low", "high", "unused"]),
        flag=pd.array(rng.random(40) < 0.5, "boolean"),
    )
    return frame.mask((rng.random(frame.shape) < 0.1) | (np.arange(40) == 0)[:, None])


def model(rows):
    if isinstance(rows, np.ndarray):
        return rows[:, 0] * rows[:, 1]
    rows = rows if isinstance(rows, pd.DataFrame) else rows.to_pandas()
    a, b = (rows[name].to_numpy(float, na_value=0.5) for name in "ab")
    return a * b + (rows["text"].isin(["x"]).to_numpy(bool) if "text" in rows else 0)


def audit(*arguments, function=fast_mmd.audit_tabular, **options):
    few = None if "explainer" in options else FEW
    return function(*arguments, n_neighbors=5, explain_kwargs=few, **TEST, **options)


def figures(result):
    """A result's table without the names of rows and columns, which not all containers have."""
    table = result.columns() if hasattr(result, "differs") else result.to_frame()
    return table.select_dtypes("number").drop(columns=["instance", "column"], errors="ignore")


def null(x, y, **options):
    return fast_mmd.mmd_test(x, y, **TEST, **options).null_distribution


def compared(x, y):
    return figures(fast_mmd.compare_tables(x, y, random_state=0))


def sampled(_, instance):
    explainer = LimeTabularExplainer(numbers(0).to_numpy(), mode="regression")
    return fast_mmd.sample_lime(model, instance, explainer, explain_kwargs=FEW, random_state=0)


def explained(table, instance):
    return fast_mmd.LocalExplainer(table, random_state=0).explain(model, instance, **FEW)


# For each entry point: how many rows its second table has, and whether it takes more than numbers.
ENTRY_POINTS = {
    "mmd2": (fast_mmd.mmd2, 40, False),
    "median_bandwidth": (fast_mmd.median_bandwidth, 40, False),
    "witness": (lambda x, y: fast_mmd.witness(x, y, y), 40, False),
    "mmd_test": (null, 40, False),
    "landmarks": (lambda x, y: null(x, y, method="landmarks"), 40, False),
    "adaptive": (lambda x, y: fast_mmd.adaptive_mmd_test(x, y, **TEST).statistic, 40, False),
    "compare_tables": (compared, 40, True),
    "audit_tabular": (lambda x, y: figures(audit(model, x, y)), 2, True),
    "LocalExplainer": (lambda x, y: [weight for _, weight in explained(x, y).as_list()], 1, True),
    "sample_lime": (lambda x, y: sampled(x, y).predictions, 1, False),
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 99), second=st.permutations(list(FRAMES)))
def test_every_container_gives_one_result_at_every_entry_point(entry_point, seed, second):
    function, n_rows, takes_mixed = ENTRY_POINTS[entry_point]
    draw = mixed if takes_mixed else numbers
    x, y = draw(seed), draw(seed + 1)[:n_rows]
    expected = function(x, y)
    # With one table only, there are no names to match.
    y = y if entry_point == "sample_lime" else y.iloc[:, ::-1]
    for first, other in zip(FRAMES, second, strict=True):
        found = function(FRAMES[first](x), FRAMES[other](y))
        np.testing.assert_array_equal(found, expected, err_msg=f"{first} and {other}")


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_every_array_gives_the_result_of_its_frame(entry_point):
    function, n_rows, _ = ENTRY_POINTS[entry_point]
    x, y = numbers(0), numbers(1)[:n_rows]
    expected = function(x, y)
    for name, form in ARRAYS.items():
        np.testing.assert_array_equal(function(form(x), form(y)), expected, err_msg=name)


def test_laziness_is_known_without_computing():
    lazy = [name for name, form in (FRAMES | ARRAYS).items() if is_lazy(form(numbers(0)))]
    assert lazy == ["lazy", "dask", "dask array"]


@pytest.mark.parametrize("form", COLUMNS.values(), ids=COLUMNS)
def test_a_lone_column_is_one_column_of_values_labels_or_documents(form):
    x, y = numbers(0)["a"], numbers(1)["b"]
    assert fast_mmd.mmd2(form(x), form(y)) == fast_mmd.mmd2(x.tolist(), y.tolist())
    assert compared(form(x), form(y)).equals(compared([*x], [*y]))

    labels = pd.Series(pd.Categorical([*range(20)] * 2))
    expected = fast_mmd.mmd_test(x, y, x_groups=[*labels], y_groups=[*labels], **TEST)
    assert fast_mmd.mmd_test(x, y, x_groups=form(labels), y_groups=[*labels], **TEST) == expected
    with pytest.raises(ValueError, match="x_groups has a missing label at row 3"):
        fast_mmd.mmd_test(x, y, x_groups=form(labels.mask(labels == 3)), y_groups=labels)

    def lengths(texts):
        return [len(text) for text in texts]

    texts = pd.Series([f"word{i} and word{i % 3}" for i in range(20)])
    found, expected = (
        audit(lengths, it, texts[0], function=fast_mmd.audit_text) for it in (form(texts), [*texts])
    )
    assert figures(found).equals(figures(expected))


@pytest.mark.parametrize("spell", [str, "{:03}".format, "{:.1f}".format])
def test_labels_as_text_match_the_numbers_that_they_spell(spell):
    x, labels = numbers(0), list(range(40))
    y = x + numbers(1).to_numpy() / 50
    spelled = list(map(spell, labels))
    paired = fast_mmd.mmd_test(x, y, x_groups=labels, y_groups=labels, **TEST)
    assert fast_mmd.mmd_test(x, y, x_groups=labels, y_groups=spelled, **TEST) == paired
    assert fast_mmd.compare_tables(x.assign(g=labels), y.assign(g=spelled), group="g").differs
    with pytest.raises(TypeError, match=r"'g' of reference holds numbers but .* holds text"):
        fast_mmd.compare_tables(x.assign(g=labels), y.assign(g=["u", "v"] * 20), group="g")


@pytest.mark.parametrize("form", [np.ma.array, list, lambda a: da.from_array(a, 17, asarray=False)])
def test_a_mask_is_never_dropped(form):
    x, y = numbers(0).to_numpy(), numbers(1).to_numpy()
    masked = np.ma.masked_equal(y, y[30, 1])
    for method in "full", "landmarks":
        with pytest.raises(ValueError, match="y has a masked value at row 30, column 1"):
            fast_mmd.mmd_test(x, form(masked), method=method)
    assert compared(x, form(masked)).equals(compared(x, masked.filled(np.nan)))
    with pytest.raises(ValueError, match="attributions must be finite"):
        audit(model, x, y[30:31], explainer=form(masked[30:31]))


def test_sparse_blocks_are_loaded_whole():
    x, y = numbers(0).to_numpy(), numbers(1).to_numpy()
    blocks = da.from_array(x, chunks=(17, 3)).map_blocks(sparse.csr_matrix)
    assert fast_mmd.mmd2(blocks, y) == pytest.approx(fast_mmd.mmd2(x, y), abs=1e-14)


@pytest.mark.parametrize("name", ["table", "batch", "dask"])
def test_an_index_names_the_instances_and_matches_their_attributions(name):
    table, form = numbers(0), FRAMES[name]
    found = audit(model, table[3:], form(table[:3]), explainer=form(table[:3][::-1]))
    expected = audit(model, table[3:], table[:3], explainer=table[:3])
    assert found.to_frame().equals(expected.to_frame())


def test_a_lazy_table_is_computed_once():
    calls = []

    def counted(frame):
        calls.append(len(frame))
        return frame

    table = pl.from_pandas(numbers(0))
    audit(model, *(it.lazy().map_batches(counted) for it in (table, table[:1])), ignore="c")
    assert calls == [40, 1]


def dtypes(table):
    if isinstance(table, pd.DataFrame):
        return table.dtypes.to_dict()
    return (
        dict(table.schema)
        if isinstance(table, pl.DataFrame)
        else {f.name: f.type for f in table.schema}
    )


@pytest.mark.parametrize("name", ["nullable", "pandas with Arrow", "polars", "table"])
def test_the_model_gets_the_users_types_even_for_a_row_of_nulls(name, spy):
    frame = mixed(0).reset_index(drop=True)
    frame = frame.assign(day=[None, *[dt.date(2024, 1, 1)] * 39], tags=[None, *[[1, 2]] * 39])
    table, watched = FRAMES[name](frame), spy(model)
    options = {"categorical": "count", "ignore": ["day", "tags"]}
    audit(watched, table, table[:2], **options)
    fast_mmd.LocalExplainer(table, **options).explain(watched, table[:1], **FEW)
    assert all(dtypes(batch) == dtypes(table) for batch in watched.batches)


def test_nan_and_null_each_stay_what_they_were(spy):
    values, watched = [np.nan, *numbers(0)["a"]], spy(model)
    table = pl.DataFrame({"a": np.array(values), "b": pl.Series(np.array(values)).fill_nan(None)})
    audit(watched, table, table[:1])
    rows = pl.concat(watched.batches)
    assert rows["a"].null_count() == rows["b"].is_nan().sum() == 0
    assert rows["a"].is_nan().any()
    assert rows["b"].has_nulls()


def test_a_dictionary_keeps_its_values_and_their_order(spy):
    table = pa.table(numbers(0).assign(code=pd.Categorical([1, 3] * 20, [3, 2, 1])))
    audit(watched := spy(model), table, table[:1])
    assert all(b["code"].chunk(0).dictionary.to_pylist() == [3, 2, 1] for b in watched.batches)


def test_a_null_among_a_dictionarys_values_is_a_missing_category():
    words = pa.array(["u", None, "v", "u"] * 10)
    masked, encoded = (
        pa.table(numbers(0)).append_column("word", words.dictionary_encode(null_encoding=how))
        for how in ("mask", "encode")
    )
    assert encoded["word"].chunk(0).dictionary.null_count == 1
    assert (
        audit(model, encoded, encoded[:2])
        .to_frame()
        .equals(audit(model, masked, masked[:2]).to_frame())
    )


def test_a_cell_that_the_references_type_cannot_hold_is_not_changed(spy):
    table = pl.from_pandas(numbers(0)).with_columns(
        code=pl.Series([1, 2] * 20), level=pl.Series(["u", "v"] * 20, dtype=pl.Enum(["u", "v"]))
    )
    instance = table[:1].with_columns(code=2.5, level=pl.lit("w"))
    fast_mmd.LocalExplainer(table, categorical="code").explain(
        watched := spy(model), instance, **FEW
    )
    assert watched.batches[0].row(0) == instance.row(0)


@pytest.mark.parametrize("name", ["nullable", "polars"])
def test_treeshap_reads_categories_and_nullable_numbers(name):
    frame = mixed(0)[["a", "count", "level"]]
    trees = xgboost.XGBRegressor(n_estimators=3, n_jobs=1, enable_categorical=True)
    trees.fit(frame, frame["a"].fillna(0) + (frame["level"] == "low"))
    table = FRAMES[name](frame)
    if name == "polars":
        table = table.cast({"level": pl.Enum(frame["level"].cat.categories)})
    explainer = shap.TreeExplainer(trees)
    found, expected = (audit(trees, it, it[:3], explainer=explainer) for it in (table, frame))
    assert figures(found).equals(figures(expected))


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series([[1, 2]] * 40),
        pl.Series([{"u": 1}] * 40),
        pa.array([[1, 2]] * 40),
        pa.array([2**31 - 1] * 40, pa.date32()),
    ],
)
def test_a_type_that_cannot_be_taken_is_refused_by_column_name(cells):
    table = (pl.DataFrame if isinstance(cells, pl.Series) else pa.table)({"odd": cells})
    for function in fast_mmd.mmd2, fast_mmd.compare_tables, explained:
        with pytest.raises(TypeError, match="column 'odd'"):
            function(table, table)


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series(range(40), dtype=pl.Int128),
        pl.Series(map(decimal.Decimal, range(40))),
        pa.array(np.arange(40, dtype=np.float16)),
        pa.array(range(40), pa.decimal128(5, 1)),
    ],
)
def test_rare_types_of_numbers_count_as_their_values(cells):
    table = (pl.DataFrame if isinstance(cells, pl.Series) else pa.table)({"a": cells})
    plain = pd.DataFrame({"a": np.arange(40.0)})
    assert fast_mmd.mmd2(table, plain + 1) == fast_mmd.mmd2(plain, plain + 1)
    own, expected = (
        fast_mmd.compare_tables(rows, plain + 20.5, random_state=0).columns()
        for rows in (table, plain)
    )
    assert own["effect"].item() == expected["effect"].item() > 0.3


def test_comparing_tables_loads_neither_scikit_learn_nor_lime():
    script = "import sys, fast_mmd; fast_mmd.compare_tables([1, 2], [3, 4]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"sklearn", "lime"}.isdisjoint(loaded)
