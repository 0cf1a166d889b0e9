"""One statement of a report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

Tone: TypeAlias = Literal["bad", "mixed", "good", "plain"]

TONES: dict[str, Tone] = {"pass": "good", "unsure": "mixed", "fail": "bad"}
MAX_NAMED = 3


@dataclass(frozen=True)
class Finding:
    """A conclusion in one sentence, the evidence for it, what to do, and `code` to paste."""

    headline: str
    evidence: str = ""
    advice: str = ""
    tone: Tone = "plain"
    code: tuple[str, ...] = ()
