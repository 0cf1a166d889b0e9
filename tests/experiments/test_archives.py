import io
import stat
import tarfile
import tempfile
import zipfile

import numpy as np
import pytest

from fast_mmd._experiments import archives
from fast_mmd._experiments.archives import open_folder

FILES = {"data/a/one.txt": b"1", "data/b/two é.txt": b"22"}


def write_tar(path, files, mode="w:gz"):
    with tarfile.open(path, mode) as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)
    return path


def contents(path):
    with open_folder(path) as folder:
        files = [file for file in folder.rglob("*") if file.is_file()]
        return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Unpack inside the test's own folder, and check that nothing stays behind."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_a_tar_archive_gives_its_files(tmp_path, mode):
    assert contents(write_tar(tmp_path / "archive", FILES, mode)) == FILES


def test_a_zip_archive_gives_its_files(tmp_path):
    assert contents(write_zip(tmp_path / "archive", {"data/": b"", **FILES})) == FILES


def test_a_folder_is_used_in_place_and_kept(tmp_path):
    with open_folder(tmp_path) as folder:
        assert folder == tmp_path
    assert tmp_path.is_dir()


@pytest.mark.parametrize("write", [write_tar, write_zip])
@pytest.mark.parametrize("name", ["../out", "a/../../out", "..\\out", "C:out", "{}/out"])
def test_a_name_that_leads_outside_is_refused(tmp_path, scratch, write, name):
    archive = write(tmp_path / "archive", {name.format(scratch): b"x"})
    with pytest.raises(ValueError, match="leads outside"):
        contents(archive)


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_and_special_files_in_a_tar_are_refused(tmp_path, kind):
    info = tarfile.TarInfo("link")
    info.type, info.linkname = kind, str(tmp_path)
    with tarfile.open(tmp_path / "archive", "w") as tar:
        tar.addfile(info)
    with pytest.raises(ValueError, match="'link' is a link or a special file"):
        contents(tmp_path / "archive")


def test_a_link_in_a_zip_is_refused(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(ValueError, match="is a link"):
        contents(write_zip(tmp_path / "archive", {link: str(tmp_path)}))


@pytest.mark.parametrize("write", [write_tar, write_zip])
@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 2), ("MAX_MEMBERS", 1)])
def test_an_archive_past_the_limits_is_refused(tmp_path, monkeypatch, write, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(ValueError, match="Unpack it yourself"):
        contents(write(tmp_path / "archive", FILES))


@pytest.mark.parametrize("write", [write_tar, write_zip])
def test_a_partial_download_is_named(tmp_path, write):
    archive = write(tmp_path / "partial", {"noise": np.random.default_rng(0).bytes(200_000)})
    archive.write_bytes(archive.read_bytes()[:100_000])
    with pytest.raises(ValueError, match=r"partial (cannot be unpacked|is neither)"):
        contents(archive)


def test_a_name_used_for_both_a_file_and_a_folder_is_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot be unpacked"):
        contents(write_tar(tmp_path / "archive", {"a": b"", "a/b": b""}))


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        contents(tmp_path / "nowhere")
