"""The manual's examples run, and its links and its list of names are true."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

import fast_mmd

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples(page)), "utf-8")
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("name", fast_mmd.__all__)
def test_a_public_name_has_a_docstring_example_that_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(getattr(fast_mmd, name), name, globs={}):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


def test_the_api_page_uses_every_public_name_in_an_example():
    code = "".join(examples(ROOT / "docs" / "api.md"))
    assert [name for name in fast_mmd.__all__ if not re.search(rf"\b{name}\b", code)] == []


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
