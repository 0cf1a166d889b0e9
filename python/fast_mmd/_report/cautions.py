"""What limits the reading of an audit: weak settings, gaps in the data, undefined figures."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from fast_mmd._options import smallest_pvalue
from fast_mmd._report.plain import Key
from fast_mmd._report.view import View
from fast_mmd._wording import column, count, name, number, percent, printable, series

_MAX_NAMED = 3


def cautions(view: View) -> list[str]:
    """Return the warnings about an audit, those that matter most first."""
    checks = (_powerless, _not_local, _concentrated, _skipped, _faults, _missing, _undefined)
    return [caution for check in checks for caution in check(view)]


def _powerless(view: View) -> Iterator[str]:
    settings = view.record.settings
    if 1 / (settings.n_permutations + 1) > settings.alpha:
        yield (
            f"With {count(settings.n_permutations, 'permutation')}, no test can reject at "
            f"alpha = {settings.alpha:g}. Use more permutations."
        )
        return
    for n in settings.n_neighbors:
        if (smallest := smallest_pvalue(n, n, settings.n_permutations)) > settings.alpha:
            yield (
                f"n = {n} is too small for any test to reject: the smallest possible p-value is "
                f"{number(smallest, 2)}. Use more neighbors."
            )


def _not_local(view: View) -> Iterator[str]:
    share = view.n / max(view.record.n_reference, 1)
    if share > 0.5:
        yield (
            f"At n = {view.n:,} the neighborhood is most of the reference ({percent(share)}), so "
            "it is hardly local. Use fewer neighbors or more reference data."
        )


def _concentrated(view: View) -> Iterator[str]:
    for explainer in view.explainers:
        sizes = view.collapsed(explainer)
        if sizes:
            yield (
                f"For {count(len(sizes), 'instance')}, {name(explainer)} puts nearly all weight "
                f"on a few samples (as few as {number(min(sizes), 2)} in effect), so its terms "
                "are unreliable. Widen its kernel_width."
            )


def _skipped(view: View) -> Iterator[str]:
    by_reason: dict[str, dict[int, Key]] = defaultdict(dict)
    for instance in view.record.instances:
        if instance.skipped is not None:
            by_reason[instance.skipped][instance.position] = instance.key
    for reason, skipped in by_reason.items():
        keys = list(skipped.values())
        named = series(map(name, keys[:_MAX_NAMED]), len(keys) - _MAX_NAMED)
        yield f"Skipped {count(len(keys), 'instance')} ({named}): {printable(reason).rstrip('.')}."


def _faults(view: View) -> Iterator[str]:
    for note in view.record.notes:
        where = f"{name(note.explainer)}, {count(note.n_instances, 'instance')}"
        yield f"{printable(note.text)} ({where})"


def _missing(view: View) -> Iterator[str]:
    if missing := view.record.missing:
        cells = sum(each.in_reference + each.in_instances for each in missing)
        columns = (column(each.column.value) for each in missing[:_MAX_NAMED])
        yield (
            f"The explainer and the neighbor search saw the column's median in place of "
            f"{count(cells, 'missing number')} in {series(columns, len(missing) - _MAX_NAMED)}."
        )


def _undefined(view: View) -> Iterator[str]:
    figures: dict[str, dict[str, None]] = defaultdict(dict)
    affected: Counter[str] = Counter()
    total = 0
    for instance in view.record.instances:
        for measures in instance.measures:
            total += 1
            undefined = dict(measures.undefined)
            if view.record.kind != "tabular":  # Only readers of a table's audit expect this figure.
                undefined.pop("impossible_share", None)
            affected.update(set(undefined.values()))
            for figure, reason in undefined.items():
                figures[reason][figure] = None
    for reason, names in figures.items():
        where = f" in {affected[reason]:,} of {total:,} results" if affected[reason] < total else ""
        verb = "are" if len(names) > 1 else "is"
        yield f"{series(map(name, names))} {verb} undefined{where}: {printable(reason)}."
