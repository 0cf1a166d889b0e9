"""Where a network comes from: the Hugging Face Hub or a local file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fast_mmd._experiments.network import Network
from fast_mmd._experiments.resnet import build_resnet18
from fast_mmd._extras import import_extra

HUB_FILES = {
    "inception-v1": ("onnxmodelzoo/inception-v1-12", "inception-v1-12.onnx"),
    "resnet18": ("timm/resnet18.a1_in1k", "model.safetensors"),
}

_LOCAL_FILES = "the path of an ONNX file, or of ResNet-18's weights as a .safetensors file"


def load_network(name: str) -> Network:
    """Return the network that `--network` names, or fail: no other is put in its place."""
    for module in ("onnx", "onnxruntime"):  # Before a download that would be in vain.
        _import(module)
    path = _download(name) if name in HUB_FILES else Path(name)
    if not path.is_file():
        raise ValueError(
            f"--network must be {', '.join(HUB_FILES)}, or {_LOCAL_FILES}. There is no file {name}."
        )
    try:
        return Network.from_onnx(name if name in HUB_FILES else path.name, _read(path))
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # protobuf, safetensors and ONNX Runtime share no narrower class.
        raise ValueError(f"--network {name} is not a usable image classifier: {error}") from error


def _import(module: str) -> Any:
    return import_extra(module, "images", "The ImageNet experiment")


def _download(name: str) -> Path:
    hub = _import("huggingface_hub")
    repository, filename = HUB_FILES[name]
    try:
        return Path(hub.hf_hub_download(repository, filename))
    except Exception as error:  # The classes depend on the hub's version and its HTTP client.
        others = " or ".join(f"--network {other}" for other in HUB_FILES if other != name)
        raise OSError(
            f"The weights of {name} ({filename} in huggingface.co/{repository}) could not be "
            f"downloaded: {type(error).__name__}. Check the connection, or use {others}, or give "
            f"--network {_LOCAL_FILES}."
        ) from error


def _read(path: Path) -> Any:
    if path.suffix.lower() != ".safetensors":
        return _import("onnx").load(path, format="protobuf")
    weights = _import("safetensors.numpy").load_file(path)
    # Deeper ResNets have every tensor of this one, and would be cut short without a word.
    if any(name.startswith(("layer1.2.", "layer1.0.conv3.")) for name in weights):
        raise ValueError("it holds a deeper ResNet than ResNet-18; export that to ONNX")
    try:
        return build_resnet18(weights)
    except KeyError as error:
        raise ValueError(f"it lacks ResNet-18's tensor {error}") from error
