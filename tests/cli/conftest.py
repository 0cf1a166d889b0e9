import sys
from typing import NamedTuple

import pytest

from fast_mmd._cli import main


class Outcome(NamedTuple):
    """An exit code, standard output as printed, and standard error."""

    code: int
    out: str
    err: str

    @property
    def words(self):
        """Standard output on one line, so that tests need not know where it wraps."""
        return " ".join(self.out.split())


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """A function that runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    yield run
    sys.modules.pop("users_module", None)
