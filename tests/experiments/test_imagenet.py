import shutil
import tarfile
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pandas as pd
import pytest
from lime.lime_image import LimeImageExplainer
from numpy.testing import assert_array_equal
from PIL import Image

from fast_mmd import sample_lime
from fast_mmd._experiments.imagenet import folder as folders
from fast_mmd._experiments.imagenet.embeddings import embed_files
from fast_mmd._experiments.imagenet.network import Network, load_network
from fast_mmd._experiments.imagenet.study import spread_over
from fast_mmd._experiments.run import Run
from fast_mmd._tasks.runner import task_seed


@pytest.fixture(scope="module")
def imagenet(reproduce, image_folder, network_file):
    def run(out, *options, code=0):
        defaults = "--data", image_folder, "--network", network_file, "--n", "5,10", "--limit", 3
        return reproduce("imagenet", *defaults, "--out", out, *options, code=code)

    return run


@pytest.fixture(scope="module")
def finished(imagenet, tmp_path_factory):
    out = tmp_path_factory.mktemp("imagenet")
    imagenet(out)
    return out


@pytest.fixture
def images_seen(monkeypatch):
    """The size of each batch that a network is given."""
    sizes, call = [], Network.__call__

    def counted(self, images):
        sizes.append(len(images))
        return call(self, images)

    monkeypatch.setattr(Network, "__call__", counted)
    return sizes


def same_results(first, second):
    return (first / "results.csv").read_bytes() == (second / "results.csv").read_bytes()


def test_it_writes_the_tables_and_figures_for_images_of_every_predicted_class(finished):
    assert set(pd.read_csv(finished / "results.csv")["label"]) == {0, 1, 2}
    for shift in ("data_shift", "label_shift"):
        table = pd.read_csv(finished / f"{shift}.csv")
        assert table[["n", "tests"]].to_numpy().tolist() == [[5, 3], [10, 3]]
    for name in ("shift", "fidelity", "example"):
        with Image.open(finished / f"{name}.png") as figure:
            figure.verify()


def test_an_images_figures_are_of_its_neighbors_in_the_embedding(
    finished, image_folder, network_file, papers_mmd2
):
    row = pd.read_csv(finished / "results.csv").iloc[1]
    network, paths = load_network(str(network_file)), sorted(image_folder.glob("*/*.png"))
    (image,) = folders.read_images([image_folder / row["instance"]], 16, 16)
    options = {"explain_kwargs": {"num_samples": 10}, "random_state": task_seed(0, 0)}
    drawn = sample_lime(lambda x: network(x)[0], image, LimeImageExplainer(), **options)
    probabilities, real = network(folders.read_images(paths, 16, 16))
    _, sampled = network(drawn.samples)
    nearest = np.linalg.norm(real - sampled[0], axis=1).argsort()[1:11]  # The first is the image.
    outputs = probabilities[nearest, drawn.label]
    assert row["data_shift"] == pytest.approx(papers_mmd2(sampled, real[nearest]))
    assert row["label_shift"] == pytest.approx(papers_mmd2(drawn.predictions, outputs))


def test_an_archive_gives_the_numbers_of_its_folder(imagenet, finished, image_folder, tmp_path):
    imagenet(tmp_path / "out", "--data", shutil.make_archive(tmp_path / "a", "zip", image_folder))
    assert same_results(tmp_path / "out", finished)


def test_a_cluster_gives_the_serial_numbers(imagenet, finished, cluster, tmp_path):
    n_tasks = cluster.scheduler.n_tasks
    imagenet(tmp_path, "--scheduler", cluster.scheduler_address)
    assert cluster.scheduler.n_tasks >= n_tasks + 3
    assert same_results(tmp_path, finished)


def test_a_run_resumes_from_its_checkpoint_and_embeddings(
    imagenet, finished, images_seen, tmp_path
):
    out = shutil.copytree(finished, tmp_path / "out")
    lines = (out / "checkpoint.jsonl").read_text().splitlines(keepends=True)
    (out / "checkpoint.jsonl").write_text("".join(lines[:-1]) + lines[-1][:40])
    imagenet(out)
    assert images_seen == [1, 6, 10]  # The check on loading, the figure, and the last image.
    assert same_results(out, finished)


def test_a_checkpoint_from_another_network_is_refused(imagenet, finished, write_network, tmp_path):
    other = write_network(tmp_path / "colors.onnx", gain=2.0)
    assert "differs in its --network" in imagenet(finished, "--network", other, code=2)


def test_embeddings_are_computed_again_only_if_damaged_or_of_other_images(
    image_folder, network_file, images_seen, tmp_path
):
    paths = sorted(shutil.copytree(image_folder, tmp_path / "data").glob("*/*.png"))
    arguments = load_network(str(network_file)), paths, tmp_path / "cache", Run(tmp_path)
    images_seen.clear()
    first = embed_files(*arguments)
    assert_array_equal(embed_files(*arguments).embeddings, first.embeddings)
    assert images_seen == [45]

    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:100])
    assert_array_equal(embed_files(*arguments).embeddings, first.embeddings)
    shutil.copy(paths[1], paths[0])
    assert_array_equal(embed_files(*arguments).embeddings[0], first.embeddings[1])


def test_the_default_is_the_papers_network_and_no_other_takes_its_place(
    reproduce, image_folder, tmp_path, monkeypatch
):
    def download(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    words = reproduce("imagenet", "--data", image_folder, "--n", 5, "--out", tmp_path, code=2)
    assert "The weights of inception-v1" in words
    assert not list(tmp_path.glob("*.csv"))


@pytest.mark.parametrize("kept_bytes", [0, 60])
def test_an_unreadable_image_is_named(imagenet, image_folder, tmp_path, kept_bytes):
    data = shutil.copytree(image_folder, tmp_path / "data")
    (data / "red/bad.png").write_bytes((data / "red/0.png").read_bytes()[:kept_bytes])
    assert "bad.png" in imagenet(tmp_path / "out", "--data", data, code=2)


def test_too_few_or_too_many_images_are_refused(imagenet, tmp_path, monkeypatch):
    assert "has no images" in imagenet(tmp_path / "out", "--data", tmp_path, code=2)
    assert "45 reference images" in imagenet(tmp_path / "out", "--n", 45, code=2)
    monkeypatch.setattr(folders, "MAX_IMAGES", 44)
    assert "more than 44 images" in imagenet(tmp_path / "out", code=2)


def test_images_are_found_at_any_depth_and_through_links(image_folder, tmp_path):
    for name in ("train/cat/1.JPEG", "train/cat/._1.JPEG", "train/cat/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "red").symlink_to(image_folder / "red")
    found = folders.find_images(tmp_path, tmp_path)
    assert [path.parent.name for path in found] == ["red"] * 15 + ["cat"]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "CMYK", "I;16"])
def test_any_image_becomes_the_rgb_crop_of_its_center(tmp_path, mode):
    stripes = np.tile(np.repeat([0, 255, 0], [6, 18, 6]), (10, 1))
    if mode == "I;16":
        image = Image.fromarray((stripes * 257).astype(np.uint16))
    else:
        image = Image.fromarray(stripes.astype(np.uint8)).convert(mode)
    image.save(tmp_path / "image.tiff")
    crop = folders.read_images([tmp_path / "image.tiff"], 8, 8)
    assert_array_equal(crop, np.full((1, 8, 8, 3), 255, np.uint8), strict=True)


def test_validation_images_are_explained_against_the_others():
    paths = [Path("a/ILSVRC2012_val_1.JPEG"), Path("a/1.JPEG"), Path("b/ILSVRC2012_val_2.JPEG")]
    assert [list(part) for part in folders.split_images(paths)] == [[0, 2], [1]]
    assert [list(part) for part in folders.split_images(paths[::2])] == [[0, 1], [0, 1]]


def test_a_few_class_folders_keep_their_imagenet_indices():
    folder_names = {"n01440764": 0, "n02102040": 217, "n03888257": 701, "n15075141": 999, "cat": -1}
    paths = [Path(name, "1.jpg") for name in folder_names]
    assert list(folders.imagenet_classes(paths)) == list(folder_names.values())


@pytest.mark.parametrize("size", [1, 10, 99, 100, 500])
def test_each_predicted_class_gets_its_share_of_the_chosen_images(size):
    rng = np.random.default_rng(size)
    classes = rng.choice(7, 100, p=[0.5, 0.2, 0.1, 0.1, 0.05, 0.03, 0.02])
    chosen = spread_over(classes, size, rng)
    assert len(set(chosen)) == len(chosen) == min(size, 100)
    shares = np.bincount(classes, minlength=7) * len(chosen) / 100
    assert (abs(np.bincount(classes[chosen], minlength=7) - shares) < 1).all()


def test_a_low_accuracy_on_imagenets_classes_is_a_warning(imagenet, image_folder, tmp_path):
    shutil.copytree(image_folder / "red", tmp_path / "data/n15075141")
    placeholder = Path(onnx.__file__).parent / "backend/test/data/light/light_inception_v1.onnx"
    options = "--data", tmp_path / "data", "--network", placeholder, "--n", 4, "--limit", 1
    words = imagenet(tmp_path / "out", *options)
    assert "wrong input" in words
    assert "0% on 15 images" in words


def test_resnet18_classifies_real_images_and_lime_shifts_from_them(
    reproduce, real_data, downloads, tmp_path
):
    with tarfile.open(real_data / "imagenet-sample.tar.gz") as archive:
        for member in archive:
            target = tmp_path / member.name
            # A fifth of the images of two classes.
            if target.parent.name in ("n01440764", "n03888257") and target.stem[-1] in "01":
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(archive.extractfile(member).read())
    options = "--network", "resnet18", "--limit", 2, "--n", 20, "--out", tmp_path / "out"
    words = reproduce("imagenet", "--data", tmp_path / "imagenet-sample", *options)
    assert int(words.split("top-1 accuracy is ")[1].split("%")[0]) >= 60
    assert list(pd.read_csv(tmp_path / "out/data_shift.csv")["rejected"]) == [2]
