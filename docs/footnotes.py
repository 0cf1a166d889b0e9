"""Lets the site show the docstrings' references, which are in NumPy's format and not Markdown."""

import re

import griffe


class Footnotes(griffe.Extension):
    """Turns the citation `[1]_` into `[1]`, and its `.. [1]` into an item of a numbered list."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            text = re.sub(r"\[(\d+)\]_", r"&#91;\1&#93;", obj.docstring.value)
            obj.docstring.value = re.sub(r"^\.\. \[(\d+)\]", r"\1.", text, flags=re.MULTILINE)
