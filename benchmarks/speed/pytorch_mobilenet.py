"""MobileNetV2 of width 0.35, which Teachable Machine uses, exported from PyTorch to ONNX Runtime."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from speed.measuring import Job

_STAGES = (
    (1, 8, 1, 1),
    (6, 8, 2, 2),
    (6, 16, 3, 2),
    (6, 24, 4, 2),
    (6, 32, 3, 1),
    (6, 56, 3, 2),
    (6, 112, 1, 1),
)


def _layer(given: int, made: int, side: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    """Its batch norm is folded in."""
    return [nn.Conv2d(given, made, side, stride, side // 2, groups=groups), nn.ReLU6()]


class _Bottleneck(nn.Sequential):
    def forward(self, maps: Tensor) -> Tensor:
        found = super().forward(maps)
        return found + maps if found.shape == maps.shape else found


def network(classes: int = 3) -> nn.Module:
    """Its weights are random, which changes no time."""
    layers, width = _layer(3, 16, 3, 2), 16
    for expansion, channels, repeats, first_stride in _STAGES:
        for stride in [first_stride] + [1] * (repeats - 1):
            wide = expansion * width
            widen = _layer(width, wide) if expansion > 1 else []
            layers.append(
                _Bottleneck(*widen, *_layer(wide, wide, 3, stride, wide), nn.Conv2d(wide, channels, 1))
            )
            width = channels
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, classes)
    return nn.Sequential(*layers, *_layer(width, 1280), *head).eval()


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: np.ndarray) -> None:
        self._images = iter(images)

    def get_next(self) -> Any:
        return next(({"image": image} for image in self._images), None)


def small_peer(inputs: dict[str, Any], *, precision: str) -> Job:
    """On one core, a frame at a time. Its frames are made floats beforehand."""
    images = np.ascontiguousarray(
        inputs["large_frames"].transpose(0, 3, 1, 2)[:, None] / 127.5 - 1, np.float32
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "mobilenet.onnx")
        torch.onnx.export(
            network(), (torch.from_numpy(images[0]),), path, dynamo=False, input_names=["image"]
        )
        if precision == "int8":
            quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
            operators, activations = quantization.QuantFormat.QOperator, quantization.QuantType.QUInt8
            quantization.quantize_static(
                path, path, _Calibration(images[:8]), operators, activation_type=activations
            )
        (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return Job(lambda: [session.run(None, {"image": image}) for image in images], lambda _: np.ones(1))
