"""Every figure of every sentence is recomputed with plain pandas, from the figures as printed."""

import re

import numpy as np
import pandas as pd
import pytest

from fast_mmd import compare_tables

SHARE = r"from (\S+%) to (\S+%)"
MAKERS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "prices": lambda rng, n: rng.choice([9.99, 19.99, 104.49, 104.51, 250.0], n),
    "ages": lambda rng, n: rng.integers(18, 90, n),
    "years": lambda rng, n: rng.integers(1950, 2020, n),
    "refunds": lambda rng, n: np.where(rng.random(n) < 0.9, 0, rng.lognormal(9, 3, n).round(2)),
    "narrow": lambda rng, n: 52.52 + 1e-4 * rng.random(n),
    "single": lambda rng, n: rng.normal(5, size=n).astype("float32"),
    "widened": lambda rng, n: MAKERS["prices"](rng, n).astype("float32").astype(float),
    "times": lambda rng, n: (
        pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(2**42, size=n), "us")
    ),
    "words": lambda rng, n: np.char.add("w", rng.zipf(1.6, n).astype(str)).astype(object),
}


def spoiled(cells, rng):
    some = rng.random(len(cells)) < rng.choice([0.03, 0.3])
    spoils = [cells, cells.mask(some), cells.mask(some, cells.iloc[0])]
    if cells.name == "words":
        spoils.append(cells.mask(some, "fresh"))
    elif cells.name == "times":
        spoils += [cells.dt.floor("h"), cells + pd.Timedelta(days=9), cells.dt.floor("6h")]
    else:
        floats = cells.astype(float) if cells.dtype.kind == "i" else cells
        spoils += [(cells / 5).round() * 5, floats.mask(some, -999), cells + cells.std() / 2]
        spoils += [floats.clip(upper=cells.quantile(0.9)), floats.mask(some, floats.mean())]
    return spoils[rng.integers(len(spoils))]


def assert_share(text, share):
    if text in ("<0.1%", ">99%"):
        assert 0 < share < 0.001 if text[0] == "<" else 0.99 < share < 1
    else:
        assert_rounded(text[:-1], 100 * share)
        assert (text == "0%") == (share == 0)


def assert_rounded(text, value):
    if isinstance(value, pd.Timestamp):
        assert f"{value:%Y-%m-%d %H:%M:%S.%f}".startswith(text)
        return
    digits, _, power = text.replace(",", "").partition("e")
    unit = 10.0 ** (int(power or 0) - len(digits.partition(".")[2]))
    assert abs(float(text.replace(",", "")) - value) <= 0.56 * unit + 1e-7 * abs(value)


def check(clause, old, new):
    """Check one clause of a column's sentence, and return its sort."""
    present = old.dropna(), new.dropna()

    def read(text):
        return pd.Timestamp(text) if old.dtype.kind == "M" else float(text.replace(",", ""))

    def shares(match, select, tables=present):
        for text, cells in zip(match.groups()[-2:], tables, strict=True):
            assert_share(text, select(cells).mean())

    if match := re.fullmatch(f"missing {SHARE}", clause):
        shares(match, pd.isna, (old, new))
    elif match := re.fullmatch("median from (.+) to (.+)", clause):
        for text, cells in zip(match.groups(), present, strict=True):
            assert_rounded(text, cells.median())
    elif match := re.fullmatch(
        f"share (?:above|after) (.+) and (?:below|before) (.+) {SHARE}", clause
    ):
        shares(match, lambda cells: (cells > read(match[1])) & (cells < read(match[2])))
    elif match := re.fullmatch(f"share (?:above|after) (.+) {SHARE}", clause):
        shares(match, lambda cells: cells > read(match[1]))
    elif match := re.fullmatch(f"share (?:below|before) (.+) {SHARE}", clause):
        shares(match, lambda cells: cells < read(match[1]))
    elif match := re.fullmatch(rf"value (.+) \(as float32\) {SHARE}", clause):
        shares(match, lambda cells: cells.astype("float32") == read(match[1]))
    elif match := re.fullmatch(f"value (.+) {SHARE}", clause):
        shares(match, lambda cells: cells == read(match[1]))
    elif match := re.fullmatch(f"whole hours {SHARE}", clause):
        shares(match, lambda cells: cells == cells.dt.floor("h"))
    elif match := re.fullmatch(rf"times between (\d+):00 and (\d+):00 {SHARE}", clause):
        shares(match, lambda cells: cells.dt.hour.between(int(match[1]), int(match[2]) - 1))
    elif match := re.fullmatch(rf"(?:multiples of (\S+)|whole numbers) {SHARE}", clause):
        steps = lambda cells: cells / read(match[1] or "1")  # noqa: E731
        error = 2.0**-24 if old.name == "widened" else 1e-12  # No float is exactly a cent.
        shares(match, lambda cells: np.isclose(steps(cells), steps(cells).round(), error, 0))
    elif match := re.fullmatch(r"(\d+) of (\d+) old values no longer occur", clause):
        before, after = map(set, present)
        assert (int(match[1]), int(match[2])) == (len(before - after), len(before))
    elif match := re.fullmatch(
        r"(\S+) values? (\w+) the old (m..)imum of (.+), \w+ to (.+)", clause
    ):
        beyond = new > read(match[4]) if match[2] == "over" else new < read(match[4])
        assert beyond.sum() == int(match[1].replace(",", ""))
        assert_rounded(match[4], old.agg(match[3]))
        assert_rounded(match[5], new.agg(match[3]))
    elif match := re.fullmatch(
        r"new categor\w+ (.+?)(?: and (\S+) more)? in (\S+) of values", clause
    ):
        names, fresh = re.split(", | and ", match[1]), set(present[1]) - set(old)
        assert set(names) <= fresh
        assert len(names) + int((match[2] or "0").replace(",", "")) == len(fresh)
        assert_share(match[3], present[1].isin(fresh).mean())
    else:
        match = re.fullmatch(rf"(w\d+) {SHARE}", clause)
        shares(match, lambda cells: cells == match[1])
    return match.re.pattern


@pytest.mark.parametrize("is_long", [False, True], ids=["whole", "sampled"])
def test_every_figure_about_a_column_is_true(is_long, monkeypatch):
    if is_long:  # The sample then lacks most rows, and medians are counted on a grid.
        monkeypatch.setattr("fast_mmd._comparison.fit._SAMPLE_ROWS", (256, 256))
        monkeypatch.setattr("fast_mmd._comparison.sentences._MAX_MIDDLE_ROWS", 4)
        monkeypatch.setattr("fast_mmd._comparison.blocks._CHUNK_ROWS", (1000, 1000))
    sorts = set()
    for seed in range(8):
        rng = np.random.default_rng(seed)
        old, new = (
            pd.DataFrame({name: make(rng, n_rows) for name, make in MAKERS.items()})
            for n_rows in rng.integers(*((900, 2500) if is_long else (40, 1500)), size=2)
        )
        new = new.apply(spoiled, rng=rng)
        comparison = compare_tables(old, new, n_permutations=99, random_state=seed)
        for name, sentence in comparison.columns()[["column", "change"]].to_numpy():
            for clause in sentence.split("; ") if sentence != "none" else []:
                sorts.add(check(clause, old[name], new[name]))
    assert len(sorts) >= 10


@pytest.mark.parametrize("filler", [1985, 1984.6])
def test_years_have_no_comma(filler):
    years = np.r_[[filler] * 9, np.random.default_rng(0).integers(1950, 2020, 600)]
    sentence = compare_tables(years[:300], years[300:] + 15, random_state=0).columns()["change"][0]
    assert "median from 19" in sentence
    assert not re.search(r"\d,\d", sentence)


@pytest.mark.parametrize("seed", range(3))
def test_every_correlation_is_true_beside_missing_cells(seed):
    rng = np.random.default_rng(seed)

    def table(sign):
        v = rng.normal(size=2000)
        kind = np.where(
            sign * v + rng.normal(size=2000) > 0.5, "high", rng.choice(list("ab"), 2000)
        )
        cells = pd.DataFrame(
            {"v": v, "w": np.exp(sign * v + rng.normal(0, 0.3, 2000)), "kind": kind}
        )
        return cells.mask(rng.random(cells.shape) < 0.4)

    tables = table(1), table(-1)
    text = " ".join(str(compare_tables(*tables, random_state=seed)).split())
    feature = r"(?:the rank of (\w+)|(\w+) = (\w+))"
    found = re.findall(rf"correlation of {feature} with {feature} from (\S+) to (\S+)\.", text)
    assert len(found) >= 2
    for *sides, before, after in found:
        sides = sides[:3], sides[3:]
        for said, cells in zip((before, after), tables, strict=True):
            cells = cells[[ranked or name for ranked, name, _ in sides]].dropna()
            x, y = (
                cells[ranked].rank() if ranked else cells[name] == it for ranked, name, it in sides
            )
            assert float(said) == pytest.approx(np.corrcoef(x, y)[0, 1], abs=0.006)
