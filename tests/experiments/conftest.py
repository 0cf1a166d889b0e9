import contextlib
import io

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from scipy.spatial.distance import pdist, squareform

from fast_mmd._cli import main

COLORS = {"blue": (40, 40, 200), "green": (40, 200, 40), "red": (200, 40, 40)}
TOPICS = {
    "alt.atheism": "doubt evidence reason argument skeptic proof logic claim",
    "soc.religion.christian": "church faith prayer gospel grace psalm parish sermon",
}
COMMON_WORDS = "the of and to in that is it for you this be are not have with as on café but"


@pytest.fixture(scope="session")
def write_network():
    """A function that saves a network whose classes are the channels, last to first.

    Its embedding is the mean of each channel over each quarter of a 16 x 16 image.
    """

    def write(path, *, input_name="pixels", channels_last=False, softmax=False, gain=1.0):
        head = gain * np.repeat(np.eye(3, dtype="f4")[::-1], 4, axis=0) / 4
        order = [0, 3, 1, 2] if channels_last else [0, 1, 2, 3]
        nodes = [
            helper.make_node("Transpose", [input_name], ["planes"], perm=order),
            helper.make_node(
                "AveragePool", ["planes"], ["pooled"], kernel_shape=[8, 8], strides=[8, 8]
            ),
            helper.make_node("Flatten", ["pooled"], ["features"]),
            helper.make_node("MatMul", ["features", "head"], ["logits"]),
            helper.make_node("Softmax" if softmax else "Identity", ["logits"], ["scores"]),
        ]
        shape = [1, 16, 16, 3] if channels_last else [1, 3, 16, 16]
        graph = helper.make_graph(
            nodes,
            "colors",
            [helper.make_tensor_value_info(input_name, TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, 3])],
            [numpy_helper.from_array(head, "head")],
        )
        opsets = [helper.make_opsetid("", 13)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path

    return write


@pytest.fixture(scope="session")
def network_file(tmp_path_factory, write_network):
    return write_network(tmp_path_factory.mktemp("network") / "colors.onnx")


@pytest.fixture(scope="session")
def image_folder(tmp_path_factory):
    """Class folders of 15 noisy images each, in one color per class and of mixed sizes."""
    root = tmp_path_factory.mktemp("images")
    rng = np.random.default_rng(0)
    for name, color in COLORS.items():
        (root / name).mkdir()
        for i in range(15):
            blocks = np.clip(rng.normal(color, 50, (3, 3, 3)), 0, 255).astype(np.uint8)
            image = Image.fromarray(blocks).resize((16 + i, 20), Image.Resampling.NEAREST)
            image.save(root / name / f"{i}.png")
    return root


@pytest.fixture(scope="session")
def posts_folder(tmp_path_factory):
    """Random posts in the layout of the bydate split: 50 to train on and 6 to test."""
    root = tmp_path_factory.mktemp("posts")
    rng = np.random.default_rng(0)
    for subset, count in (("train", 25), ("test", 3)):
        for group, topic in TOPICS.items():
            folder = root / f"20news-bydate-{subset}" / group
            folder.mkdir(parents=True)
            for number in range(count):
                words = rng.choice(f"{topic} {COMMON_WORDS}".split(), rng.integers(30, 60))
                (folder / str(100 + number)).write_bytes(" ".join(words).encode("latin-1"))
    return root


@pytest.fixture(scope="session")
def reproduce():
    """A function that runs `fast-mmd reproduce`, checks its exit code and returns its words."""

    def run(*arguments, code=0):
        text = io.StringIO()
        with contextlib.redirect_stdout(text), contextlib.redirect_stderr(text):
            assert main(["reproduce", *map(str, arguments)]) == code, text.getvalue()
        return " ".join(text.getvalue().split())

    return run


@pytest.fixture(scope="session")
def papers_mmd2():
    """The unbiased MMD² of two equally large samples, with k = exp(-d² / median d²)."""

    def mmd2(x, y):
        n = len(x)
        squares = pdist(np.concatenate([x, y]).reshape(2 * n, -1), "sqeuclidean")
        kernel = squareform(np.exp(-squares / np.median(squares[squares > 0])))
        within = kernel[:n, :n].sum() + kernel[n:, n:].sum()
        return within / (n * (n - 1)) - 2 * kernel[:n, n:].mean()

    return mmd2
