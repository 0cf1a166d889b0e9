import csv
import errno
import os
import subprocess
import sys

import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

from fast_mmd._atomic import write_csv, write_figure, write_text
from fast_mmd._cli.folder import prepare_folder


def test_a_full_disk_keeps_the_old_file_and_leaves_no_draft(tmp_path, monkeypatch):
    path = tmp_path / "report.json"
    path.write_text("old")

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*report\.json"):
        write_text("new", path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_missing_folder_is_reported_with_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"report\.json"):
        write_text("new", tmp_path / "absent" / "report.json")


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_replacing_a_file_keeps_links_to_it_and_its_permissions(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    write_text("new", link)
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_figure_is_written_in_the_format_of_its_suffix(tmp_path):
    write_figure(Figure((2, 1)), tmp_path / "plot.png", dpi=50)
    with Image.open(tmp_path / "plot.png") as image:
        assert (image.format, image.size) == ("PNG", (100, 50))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_in_csv_cannot_become_a_formula(tmp_path, dtype):
    texts = ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    frame = pd.DataFrame({"=name": pd.Series([*texts, "a\r=1"], dtype=dtype), "value": -1.5})
    write_csv(frame, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'=name", "value"], *(["'" + t, "-1.5"] for t in texts), ["a\r=1", "-1.5"]]


def write(path, command, name):
    with prepare_folder(path, command, [name]) as folder:
        (folder / name).write_text("1")


def test_a_folder_in_use_is_refused_until_its_run_is_killed(tmp_path):
    script = (
        "import sys; from fast_mmd._cli.folder import prepare_folder\n"
        "with prepare_folder(sys.argv[1], 'audit', []): print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(ValueError, match=r"--out .* in use"):
            write(tmp_path, "audit", "results.csv")
        other.kill()
    write(tmp_path, "audit", "results.csv")
    assert (tmp_path / "results.csv").exists()


def test_a_command_may_rerun_in_its_folder_beside_the_users_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, "audit", "results.csv")
    write(tmp_path, "audit", "results.csv")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_file_of_the_user_or_of_another_command_is_not_claimed(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    write(tmp_path, "reproduce iris", "results.csv")
    for name in ("report.html", "results.csv"):
        with pytest.raises(ValueError, match=f"{name}.*--out"):
            write(tmp_path, "audit", name)
    with pytest.raises(ValueError, match="--out must be a folder"):
        write(tmp_path / "report.html", "audit", "results.csv")
