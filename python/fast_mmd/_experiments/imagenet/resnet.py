"""ResNet-18 as an ONNX graph, built from its weights so that PyTorch is not needed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fast_mmd._extras import import_extra

_BATCH_NORM_EPSILON = 1e-5
# Old enough for every supported ONNX Runtime, whichever version of onnx writes the graph.
_OPSET = 13
_IR_VERSION = 8


def build_resnet18(weights: Mapping[str, np.ndarray]) -> Any:
    """Return the ONNX model for weights that are named as in timm and torchvision."""
    graph = _Graph(weights)
    x = graph.add("Relu", graph.convolve("images", "conv1", "bn1", stride=2))
    x = graph.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in (1, 2, 3, 4):
        x = _residual_block(graph, x, f"layer{stage}.0", stride=1 if stage == 1 else 2)
        x = _residual_block(graph, x, f"layer{stage}.1", stride=1)
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    head = (graph.constant(weights[name]) for name in ("fc.weight", "fc.bias"))
    return graph.model(graph.add("Softmax", graph.add("Gemm", x, *head, transB=1)))


def _residual_block(graph: _Graph, x: str, name: str, stride: int) -> str:
    y = graph.add("Relu", graph.convolve(x, f"{name}.conv1", f"{name}.bn1", stride))
    y = graph.convolve(y, f"{name}.conv2", f"{name}.bn2", stride=1)
    if stride > 1:
        x = graph.convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
    return graph.add("Relu", graph.add("Add", x, y))


class _Graph:
    """A graph under construction. Methods take and return the names of tensors."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._onnx = import_extra("onnx", "images", "The ImageNet experiment")
        self._weights = weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, values: np.ndarray) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(values.astype("f4"), name))
        return name

    def convolve(self, x: str, convolution: str, norm: str, stride: int) -> str:
        """Add a convolution, with the batch normalization that follows it folded in."""
        gain, bias, mean, variance = (
            self._weights[f"{norm}.{part}"].astype(np.float64)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
        kernel = self._weights[f"{convolution}.weight"] * scale[:, None, None, None]
        folded = self.constant(kernel), self.constant(bias - mean * scale)
        return self.add("Conv", x, *folded, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)

    def model(self, output: str) -> Any:
        helper, float32 = self._onnx.helper, self._onnx.TensorProto.FLOAT
        graph = helper.make_graph(
            self._nodes,
            "resnet18",
            [helper.make_tensor_value_info("images", float32, ["batch", 3, 224, 224])],
            [helper.make_tensor_value_info(output, float32, ["batch", "classes"])],
            self._constants,
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
