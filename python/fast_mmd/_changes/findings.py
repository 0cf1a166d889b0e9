"""What a search's figures mean and what to do about it, for a terminal and for a page."""

from __future__ import annotations

from collections.abc import Iterator

from fast_mmd._changes import plots
from fast_mmd._changes.record import Change, ChangesRecord
from fast_mmd._comparison.findings import Summary, bookkeeping_advice, figures, listed_names
from fast_mmd._pages.html import svg_figure
from fast_mmd._pages.parts import Finding, Table, Tone
from fast_mmd._wording import column, count, name, number

_MAX_TOLD = 8
_UNITS = {"h": "hour", "D": "day", "W": "week", "M": "month", "Q": "quarter", "Y": "year"}
_LONGER = {"D": "W", "W": "M", "M": "Q", "Q": "Y", "Y": "5Y"}


def summary(record: ChangesRecord) -> Summary:
    return Summary(_scope(record), _verdict(record), list(_changes(record)), cautions(record))


def render_page(record: ChangesRecord) -> str:
    """Return the whole page."""
    drawn = [
        svg_figure(f"{plots.title(own[0])}: {own[0].curve.label.lower()}.", plots.draw, record, own)
        for own in plots.panels(record.changes)
    ]
    table = Table(["start", "column", "effect", "p", "what changed"], [], labels=2)
    for it in record.changes:
        sizes = number(it.effect, 2), number(it.pvalue, 2)
        table.rows.append([record.labels[it.start], plots.title(it), *sizes, sentence(record, it)])
    return summary(record).html("changes.html", record=record, figures=drawn, table=table)


def sentence(record: ChangesRecord, change: Change) -> str:
    """Put a change in words."""
    if change.end == change.start:
        return change.words
    return f"gradually until {record.labels[change.end]}; {change.words}"


def cautions(record: ChangesRecord) -> list[str]:
    """Say what may mislead, and what was left out."""
    found = [wandering(record)] if record.wandering else []
    if record.stale:
        found.append(
            f"Most columns repeat the period before in {count(len(record.stale), 'period')}, first "
            f"in {record.labels[record.stale[0]]}. If that is not meant, look for a batch that was "
            "loaded again: it can pass for a change in every column."
        )
    if record.identifiers:
        names = listed_names(record.identifiers)
        found.append(f"Identifiers are tested only for missing cells and a placeholder: {names}.")
    return found


def wandering(record: ChangesRecord) -> str:
    """Say that the periods are not independent."""
    remedy = "Join the batches into longer ones."
    if record.frequency is not None:
        longer = _LONGER.get(record.frequency.lstrip("0123456789")[0], "D")
        option = f"--period {longer}" if record.settings.source else f"period={longer!r}"
        remedy = f"Try a longer period, such as {option}."
    return (
        f"Neighboring periods are alike in {listed_names(record.wandering)}, beyond any change "
        "that was found. That may be a short fault, or a level that wanders or follows a cycle, "
        f"which can pass for changes. {remedy}"
    )


def _scope(record: ChangesRecord) -> str:
    source = f" of {name(record.settings.source, 80)}" if record.settings.source else ""
    periods = count(len(record.sizes), _UNITS.get(record.frequency or "", "period"))
    if record.frequency is not None and record.frequency not in _UNITS:
        periods += f" of {record.frequency}"
    return (
        f"Search for changes in {count(record.n_columns, 'column')} and "
        f"{count(sum(record.sizes), 'row')}{source}, over {periods} from {record.labels[0]} to "
        f"{record.labels[-1]}"
    )


def _verdict(record: ChangesRecord) -> Finding:
    level = f"p = {number(record.pvalue, 2)}, alpha = {record.settings.alpha:.3g}"
    if not record.differs:
        evidence = "A small change takes many periods to show, and one odd period is no change."
        tone: Tone = "mixed" if record.wandering else "good"
        return Finding(f"No change was found ({level}).", evidence, tone=tone)
    starts = sorted({record.changes[0].start, record.changes[-1].start} if record.changes else [])
    evidence = "No single column or pair stands out."
    if starts:
        first, last = record.labels[starts[0]], record.labels[starts[-1]]
        evidence = f"The first change began at {first}, and the last at {last}."
        evidence = evidence if starts[1:] else f"It began at {first}."
    return Finding(f"The log changed ({level}).", evidence, tone="bad")


def _changes(record: ChangesRecord) -> Iterator[Finding]:
    largest = plots.ranked(record.changes)[:_MAX_TOLD]
    for change in (it for it in record.changes if it in largest):
        subject = "the whole rows" if not change.names else " and ".join(map(column, change.names))
        subject = f"the relation of {subject}" if change.names[1:] else subject
        sizes = figures(change.effect, change.pvalue)
        effect, is_command = change.effect or 0, record.settings.source is not None
        advice, code = bookkeeping_advice(change.column, change.kind, effect, is_command)
        headline = f"From {record.labels[change.start]}, {subject} changed ({sizes}):"
        yield Finding(headline, f"{sentence(record, change)}.", advice, "mixed", code)
    if rest := [it for it in record.changes if it not in largest]:
        names = listed_names(list(dict.fromkeys(name for it in rest for name in it.names)))
        headline = f"{count(len(rest), 'more change')}:"
        yield Finding(headline, f"in {names or 'the whole rows'}.", tone="mixed")
