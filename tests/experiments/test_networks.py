import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file
from scipy.special import softmax

from fast_mmd._experiments.imagenet.network import load_network

MEAN, SD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
PLACEHOLDER_INCEPTION = (
    Path(onnx.__file__).parent / "backend/test/data/light/light_inception_v1.onnx"
)


def random_images(count, side):
    return np.random.default_rng(0).integers(0, 256, (count, side, side, 3), dtype=np.uint8)


def quarter_means(images):
    quarters = images.reshape(-1, 2, 8, 2, 8, 3).mean(axis=(2, 4))
    return quarters.transpose(0, 3, 1, 2).reshape(-1, 12)


@pytest.mark.parametrize("options", [{}, {"softmax": True}, {"channels_last": True}])
def test_a_users_file_gives_probabilities_and_the_last_layers_input(
    tmp_path, write_network, options
):
    images = random_images(3, 16)
    standardized = (images / 255 - MEAN) / SD
    network = load_network(str(write_network(tmp_path / "net.onnx", **options)))
    probabilities, embeddings = network(images)
    assert_allclose(embeddings, quarter_means(standardized), atol=1e-5)
    assert_allclose(probabilities, softmax(standardized.mean((1, 2))[:, ::-1], axis=1), atol=1e-5)


def test_a_network_from_caffe_gets_mean_subtracted_bgr(tmp_path, write_network):
    images = random_images(2, 16)
    network = load_network(str(write_network(tmp_path / "net.onnx", input_name="data_0")))
    expected = quarter_means(images[..., ::-1] - np.array([104.0, 117.0, 123.0]))
    assert_allclose(network(images)[1], expected, atol=1e-4)


def test_a_second_output_is_the_embedding(tmp_path, network_file):
    model = onnx.load(network_file)
    model.graph.output.add().name = "planes"
    onnx.save(model, tmp_path / "two.onnx")
    _, embeddings = load_network(str(tmp_path / "two.onnx"))(random_images(1, 16))
    assert embeddings.shape == (1, 3 * 16 * 16)


def test_a_network_survives_pickling(network_file):
    network, images = load_network(str(network_file)), random_images(2, 16)
    assert_array_equal(pickle.loads(pickle.dumps(network))(images)[0], network(images)[0])


def test_inception_v1_comes_from_the_hub_and_is_embedded_before_its_classifier(monkeypatch):
    files = {("onnxmodelzoo/inception-v1-12", "inception-v1-12.onnx"): PLACEHOLDER_INCEPTION}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *key: files[key])
    network = load_network("inception-v1")
    probabilities, embeddings = network(random_images(2, 224))
    assert (probabilities.shape, embeddings.shape) == ((2, 1000), (2, 1024))
    assert "BGR" in network.preprocessing.description


def test_a_failed_download_stops_and_names_the_alternatives(monkeypatch):
    requests = []

    def download(*key):
        requests.append(key)
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(OSError, match=r"inception-v1 .*--network resnet18.*ONNX file"):
        load_network("inception-v1")
    assert len(requests) == 1


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"pip install .*\[images\]"):
        load_network("resnet18")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="--network must be inception-v1, resnet18"):
        load_network("resnet-18")


@pytest.mark.parametrize("name", ["net.onnx", "net.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_a_file_that_is_no_network_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} is not a usable image classifier"):
        load_network(str(tmp_path / name))


def test_a_network_that_returns_nan_is_refused(tmp_path, write_network):
    with pytest.raises(ValueError, match="returned NaN"):
        load_network(str(write_network(tmp_path / "net.onnx", gain=float("nan"))))


def narrow_resnet_weights():
    rng = np.random.default_rng(0)
    layers = [("conv1", "bn1", 3, 7)]
    for stage in (1, 2, 3, 4):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            layers += [(f"{block}.conv{i}", f"{block}.bn{i}", 6, 3) for i in (1, 2)]
        if stage > 1:
            layers.append((f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", 6, 1))
    weights = {"fc.weight": rng.normal(0, 0.1, (5, 6)), "fc.bias": rng.normal(size=5)}
    for convolution, norm, inputs, side in layers:
        weights[f"{convolution}.weight"] = rng.normal(0, 0.4 / side, (6, inputs, side, side))
        for part in ("weight", "bias", "running_mean", "running_var"):
            weights[f"{norm}.{part}"] = rng.uniform(0.5, 1.5, 6)
    return weights


def numpy_resnet(weights, x):
    """The forward pass of He et al. (2016) on one (height, width, channel) image."""

    def windows(x, side, stride):
        padded = np.pad(x, [(side // 2,) * 2] * 2 + [(0, 0)])
        return sliding_window_view(padded, (side, side), axis=(0, 1))[::stride, ::stride]

    def layer(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        x = np.einsum("hwcij,ocij->hwo", windows(x, kernel.shape[-1], stride), kernel)
        x = (x - weights[f"{norm}.running_mean"]) / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        return x * weights[f"{norm}.weight"] + weights[f"{norm}.bias"]

    x = windows(layer(x, "conv1", "bn1", 2).clip(0), 3, 2).max(axis=(3, 4))
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
        shrinks = f"{name}.downsample.0.weight" in weights
        y = layer(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1).clip(0)
        if shrinks:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        x = (x + layer(y, f"{name}.conv2", f"{name}.bn2")).clip(0)
    embedding = x.mean(axis=(0, 1))
    return softmax(weights["fc.weight"] @ embedding + weights["fc.bias"]), embedding


def test_the_resnet_graph_equals_a_numpy_forward_pass(tmp_path):
    weights, images = narrow_resnet_weights(), random_images(1, 224)
    save_file(weights, tmp_path / "resnet.safetensors")
    probabilities, embeddings = load_network(str(tmp_path / "resnet.safetensors"))(images)
    expected = numpy_resnet(weights, (images[0] / 255 - MEAN) / SD)
    assert_allclose(probabilities[0], expected[0], atol=1e-5)
    assert_allclose(embeddings[0], expected[1], rtol=1e-4, atol=1e-5)


def test_the_weights_of_a_deeper_resnet_are_not_cut_short(tmp_path):
    weights = narrow_resnet_weights() | {"layer1.2.conv1.weight": np.ones((6, 6, 3, 3))}
    save_file(weights, tmp_path / "resnet34.safetensors")
    with pytest.raises(ValueError, match="deeper ResNet"):
        load_network(str(tmp_path / "resnet34.safetensors"))


@pytest.mark.parametrize("status", [403, 404])
def test_a_hubs_refusal_is_not_called_a_bad_connection(monkeypatch, status):
    huggingface_hub = pytest.importorskip("huggingface_hub")

    def download(*key):
        refusal = RuntimeError()
        refusal.response = SimpleNamespace(status_code=status)
        raise huggingface_hub.errors.LocalEntryNotFoundError("Check your connection") from refusal

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(OSError, match=f"the hub answered {status}") as caught:
        load_network("resnet18")
    assert "connection" not in str(caught.value)
