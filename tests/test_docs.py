"""The examples in the manual run and print what it shows, and its links lead somewhere."""

import doctest
import os
import re
import runpy
from itertools import pairwise
from pathlib import Path

import pytest

import fast_mmd

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(?P<language>\w*)\n(?P<body>.*?)^```", re.MULTILINE | re.DOTALL)
LENIENCE = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
END = "<end of an example>"


def examples(page):
    blocks = FENCED.findall(page.read_text("utf-8"))
    return [body for language, body in blocks if language == "python"]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_a_pages_examples_run_in_order_and_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "examples.py"
    script.write_text(f"print(end={END!r})\n".join(examples(page)), "utf-8")
    runpy.run_path(str(script), run_name="__main__")
    outputs = iter(capsys.readouterr().out.split(END))

    text, wrong = page.read_text("utf-8"), []
    for block, following in pairwise(FENCED.finditer(text)):
        printed = next(outputs) if block["language"] == "python" else ""
        follows_directly = not text[block.end() : following.start()].strip()
        is_output = printed or (follows_directly and block["language"] == "python")
        is_same = doctest.OutputChecker().check_output(following["body"], printed, LENIENCE)
        if is_output and following["language"] == "text" and not is_same:
            wrong.append((following, printed))
    if os.environ.get("FAST_MMD_WRITE_DOCS"):
        for shown, printed in reversed(wrong):
            text = text[: shown.start("body")] + printed + text[shown.end("body") :]
        page.write_text(text, "utf-8")
    for shown, printed in wrong:
        assert printed == shown["body"], "FAST_MMD_WRITE_DOCS=1 writes the output into the page"


@pytest.mark.parametrize("name", fast_mmd.__all__)
def test_a_public_name_has_a_docstring_example_that_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=LENIENCE)
    for test in doctest.DocTestFinder().find(getattr(fast_mmd, name), name, globs={}):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert sorted(re.findall(r"^::: fast_mmd\.(\w+)", page, re.MULTILINE)) == sorted(
        fast_mmd.__all__
    )


def test_nothing_is_public_by_accident():
    assert {name for name in dir(fast_mmd) if not name.startswith("_")} == set(fast_mmd.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
