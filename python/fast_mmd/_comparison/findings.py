"""What a comparison's figures mean and what to do about it, for a terminal and for a page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fast_mmd._comparison import plots
from fast_mmd._comparison.features import MAX_PAIRS
from fast_mmd._comparison.record import ComparisonRecord
from fast_mmd._comparison.significance import SHARES
from fast_mmd._domains.columns import category_name
from fast_mmd._options import MAX_TABLE_PERMUTATIONS, smallest_pvalue
from fast_mmd._pages.html import render, svg_figure
from fast_mmd._pages.parts import Finding, Table, bullets, section
from fast_mmd._wording import column, column_option, count, name, number, percent, series, wrap

MAX_PAIRS_TOLD = 5

_MAX_COLUMNS_TOLD = 8
_MAX_NAMED = 8
_ROWS_SHOWN = 10
_SMALL_EFFECT = 0.02
# Beyond these effects, a column may only be the export's own time stamp or counter.
_BOOKKEEPING_EFFECT = {"date": 0.5, "number": 0.98}
_LEFT_OUT = {
    "only in reference": "Left out, because the current table lacks {them}: {names}.",
    "only in current": "Left out, because the reference lacks {them}: {names}.",
    "identifier": "Not compared by value, as naming the rows like an identifier or text: {names}.",
}


@dataclass(frozen=True)
class Summary:
    """What a terminal and a notebook show of a result, and what its page starts with."""

    scope: str
    verdict: Finding
    findings: list[Finding]
    cautions: list[str]

    def text(self) -> str:
        blocks = [
            wrap(self.scope),
            wrap(f"{self.verdict.headline} {self.verdict.evidence} {self.verdict.advice}"),
            "\n".join(bullets(self.findings)),
            section("Warnings", [wrap(caution, "- ") for caution in self.cautions]),
        ]
        return "\n\n".join(filter(None, blocks))

    def html(self, template: str = "comparison_fragment.html", **context: Any) -> str:
        return render(template, vars(self) | context)


def summary(record: ComparisonRecord) -> Summary:
    findings = [*_columns(record), *_pairs(record)]
    return Summary(_scope(record), _verdict(record), findings, cautions(record))


def render_page(record: ComparisonRecord) -> str:
    """Return the whole page."""
    figures = [
        svg_figure(f"{column(each.name)}: {each.change}.", plots.draw_column, each)
        for each in record.changed_columns[: plots.MAX_PLOTS]
    ]
    return summary(record).html(
        "comparison.html",
        record=record,
        figures=figures,
        columns=_column_table(record),
        pairs=_pair_table(record),
        rows=_row_table(record),
        shares={family: percent(share) for family, share in SHARES.items()},
    )


def _scope(record: ComparisonRecord) -> str:
    first, second = (count(n_rows, "row") for n_rows in record.n_rows)
    if sources := record.settings.sources:
        first, second = f"{name(sources[0], 80)}, {first}", f"{name(sources[1], 80)}, {second}"
    text = (
        f"Comparison of {count(len(record.columns), 'column')} between the reference ({first}) "
        f"and the current table ({second})"
    )
    if record.group is None:
        return text
    return f"{text}, in {count(sum(record.units), 'group')} by {column(record.group)}"


def cautions(record: ComparisonRecord) -> list[str]:
    """Say what the comparison could not see, and what it left out."""
    found = [*blind_spots(record), *_repeats(record)]
    for reason, sentence in _LEFT_OUT.items():
        if names := [each for each, why in record.left_out if why == reason]:
            found.append(
                sentence.format(names=listed_names(names), them="them" if names[1:] else "it")
            )
    if record.n_pairs == MAX_PAIRS:
        found.append(f"Only the {MAX_PAIRS:,} most closely related pairs of columns were tested.")
    return found


def blind_spots(record: ComparisonRecord) -> Iterator[str]:
    """Say where the test had no chance to find a difference."""
    alpha = record.settings.alpha
    if not can_find(record, "columns"):
        least = min(1, record.smallest_pvalue / SHARES["columns"])
        yield (
            f"No difference could have been found: the smallest possible p-value is "
            f"{number(least, 2)}, which is above alpha = {alpha:g}. {_remedy(record)}"
        )
    elif record.n_pairs and not can_find(record, "pairs"):
        yield (
            f"At alpha = {alpha:g}, a change could have been found in single columns, but not in "
            f"their relations. {_remedy(record)}"
        )
    first, second, shared = record.units
    # A group that only one table has can change sides only with such a group of the other.
    least = smallest_pvalue(first, second, MAX_TABLE_PERMUTATIONS)
    is_blind = least > alpha * SHARES["columns"] and not record.tests_new_groups
    if shared and first + second and is_blind:
        yield (
            f"The test is blind to the groups that only one table has ({first:,} in the reference "
            f"and {second:,} in the current table), since it can only set those against each "
            "other. To test them, compare them with the other table in a run of their own."
        )


def _repeats(record: ComparisonRecord) -> Iterator[str]:
    if (repeats := record.repeats) is None:
        return
    about = "" if repeats.exact else "about "
    if repeats.many_repeated:
        first, second = (
            f"{about * (rows > 0)}{count(rows, 'row')} ({percent(rows / n_rows)})"
            for rows, n_rows in zip(repeats.repeated, record.n_rows, strict=True)
        )
        yield (
            f"Rows are repeated: {first} of the reference and {second} of the current table "
            "duplicate an earlier one. If that is not meant, look for a join or a load that ran "
            "twice: such rows are not independent, and can raise false alarms."
        )
    if repeats.many_copied:
        yield (
            f"Rows are copied: the tables share {about}{count(repeats.copied, 'distinct row')}. "
            "That makes them look more alike than two samples would."
        )


def can_find(record: ComparisonRecord, family: str) -> bool:
    """Tell whether there were enough splits for any statistic of the family to raise an alarm."""
    return record.smallest_pvalue / SHARES[family] <= record.settings.alpha


def _remedy(record: ComparisonRecord) -> str:
    if record.exact:
        return f"That takes more {'rows' if record.group is None else 'groups'}."
    wanted = 10 ** len(str(int(1 / (record.settings.alpha * min(SHARES.values()))))) - 1
    if wanted > MAX_TABLE_PERMUTATIONS:
        return f"Raise {'--alpha' if record.settings.command else 'alpha'}."
    return f"Pass {'--permutations ' if record.settings.command else 'n_permutations='}{wanted}."


def _verdict(record: ComparisonRecord) -> Finding:
    level = f"p = {number(record.pvalue, 2)}, alpha = {record.settings.alpha:g}"
    if not can_find(record, "columns"):
        return Finding("The test cannot tell whether the tables differ.", tone="mixed")
    if record.pvalue > record.settings.alpha:
        return Finding(
            f"No difference was found ({level}).",
            "That does not prove the tables alike: a small change takes many rows to show.",
            tone="mixed" if any(blind_spots(record)) else "good",
        )
    columns, pairs = record.changed_columns, record.changed_pairs
    places = [
        count(len(found), noun) for found, noun in ((columns, "column"), (pairs, "pair")) if found
    ]
    if not places:
        evidence = "Their whole rows do, but no single column or pair stands out."
    else:
        evidence = (
            f"{' and '.join(places)}{' of columns' if pairs and not columns else ''} changed."
        )
    if len(pairs) > 1 and (common := set.intersection(*({p.first, p.second} for p in pairs))):
        evidence += f" Every pair includes {column(common.pop())}."
    if columns and not pairs and columns[0].effect < _SMALL_EFFECT:
        evidence += f" The largest effect is small: {number(columns[0].effect, 2)}, of at most 1."
    advice = ""
    if record.group is None:
        option = "--group" if record.settings.command else "the argument group"
        advice = (
            "This takes the rows as independent. If several come from one customer or the like, "
            f"name that column with {option}."
        )
    return Finding(f"The tables differ ({level}).", evidence, advice, "bad")


def _columns(record: ComparisonRecord) -> Iterator[Finding]:
    changed = record.changed_columns
    for each in changed[:_MAX_COLUMNS_TOLD]:
        effect = each.effect if each.values_differ else 0
        advice, code = bookkeeping_advice(each.name, each.kind, effect, record.settings.command)
        headline = f"{column(each.name)} changed ({figures(each.effect, each.pvalue)}):"
        yield Finding(headline, f"{each.change}.", advice, "mixed", code)
    if rest := [each.name for each in changed[_MAX_COLUMNS_TOLD:]]:
        yield Finding(
            f"{count(len(rest), 'more column')} changed:", f"{listed_names(rest)}.", tone="mixed"
        )


def bookkeeping_advice(
    name: Any, kind: str, effect: float, command: bool
) -> tuple[str, tuple[str, ...]]:
    """Return the advice and the code for a column whose values changed almost entirely, if so."""
    if effect <= _BOOKKEEPING_EFFECT.get(kind, 1):
        return "", ()
    advice = "If it only dates or numbers the rows, leave it out:"
    code = column_option("ignore", "--drop", [name], command)
    return f"Check that its unit is the same. {advice}" if kind == "number" else advice, (code,)


def _pairs(record: ComparisonRecord) -> Iterator[Finding]:
    changed = record.changed_pairs
    for each in changed[:MAX_PAIRS_TOLD]:
        names = f"{column(each.first)} and {column(each.second)}"
        headline = f"The relation of {names} changed ({figures(each.effect, each.pvalue)}):"
        yield Finding(headline, f"{each.change}.", tone="mixed")
    if rest := len(changed[MAX_PAIRS_TOLD:]):
        yield Finding(f"{count(rest, 'more pair')} changed.", tone="mixed")


def figures(effect: float | None, pvalue: float) -> str:
    """Write how large and how sure a change is."""
    return f"{'' if effect is None else f'effect {number(effect, 2)}, '}p = {number(pvalue, 2)}"


def listed_names(names: Sequence[Any]) -> str:
    """Write the first few names of columns."""
    return series(map(column, names[:_MAX_NAMED]), len(names) - _MAX_NAMED)


def _column_table(record: ComparisonRecord) -> Table:
    rows = [
        [
            column(each.name),
            "yes" if each.pvalue <= record.settings.alpha else "no",
            f"{each.effect:.3f}",
            number(each.pvalue, 2),
            each.change,
        ]
        for each in record.columns
    ]
    return Table(["column", "differs", "effect", "p", "what changed"], rows, labels=2)


def _pair_table(record: ComparisonRecord) -> Table:
    rows = [
        [column(each.first), column(each.second), number(each.effect, 2), number(each.pvalue, 2)]
        for each in record.changed_pairs
    ]
    return Table(["first", "second", "effect", "p"], rows, labels=2)


def _row_table(record: ComparisonRecord) -> Table:
    """Return the first rows by the witness, with only the columns at fault."""
    names = record.names_at_fault[:_MAX_NAMED]
    if not names:
        return Table([], [])
    cells = [record.rows.cells[record.rows.names.index(each)] for each in names]
    rows = [
        [name(category_name(cell)) for cell in row]
        for row in zip(record.rows.labels[:_ROWS_SHOWN], *cells, strict=False)
    ]
    return Table(["row", *map(column, names)], rows, labels=1)
