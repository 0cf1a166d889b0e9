import shutil
from urllib.error import URLError

import pytest
from sklearn.datasets import load_files

from fast_mmd._experiments import newsgroups
from fast_mmd._experiments.newsgroups import load_posts


def test_the_real_archive_holds_the_papers_posts(real_data):
    train, test = load_posts(real_data / "20news-bydate-atheism-christian.tar.gz")
    assert (len(train.texts), len(test.texts)) == (1079, 717)
    assert test.texts[0].startswith("From: ")


def test_other_groups_hidden_files_and_a_wrapping_folder_change_nothing(posts_folder, tmp_path):
    copy = shutil.copytree(posts_folder, tmp_path / "data" / "20news-bydate")
    shutil.copytree(copy / "20news-bydate-test/alt.atheism", copy / "20news-bydate-test/sci.med")
    (copy / "20news-bydate-test/alt.atheism/.DS_Store").write_text("x")
    archive = shutil.make_archive(tmp_path / "posts", "zip", tmp_path / "data")
    assert load_posts(tmp_path / archive) == load_posts(posts_folder)


def test_scikit_learns_copy_gives_the_same_posts_as_a_folder(posts_folder, monkeypatch):
    def fetch(*, subset, categories, shuffle):
        folder = posts_folder / f"20news-bydate-{subset}"
        return load_files(folder, categories=categories, encoding="latin-1", random_state=0)

    monkeypatch.setattr(newsgroups, "fetch_20newsgroups", fetch)
    assert load_posts(None) == load_posts(posts_folder)


def test_without_a_network_the_error_says_how_to_give_the_data(monkeypatch):
    def fetch(**_):
        raise URLError("Name or service not known")

    monkeypatch.setattr(newsgroups, "fetch_20newsgroups", fetch)
    with pytest.raises(OSError, match=r"not known.*Pass --data with .*20news-bydate\.tar\.gz"):
        load_posts(None)


def test_a_folder_in_another_layout_is_refused(posts_folder):
    with pytest.raises(ValueError, match=r"no posts in 20news-bydate-train/alt\.atheism"):
        load_posts(posts_folder / "20news-bydate-test")
