"""DINOv2 in PyTorch, and PyTorch's export of it in ONNX Runtime, at each precision that they offer."""

import functools
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from speed.measuring import Job
from speed.pytorch_device import choose

Encode = Callable[[np.ndarray], np.ndarray]  # From frames in bytes to their tokens.

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HEADS, _PATCH = 6, 14


class DinoV2(nn.Module):
    """With Hugging Face's weights. The positions are resized, and the branches' scales folded in, once."""

    def __init__(self, checkpoint: dict[str, np.ndarray], side: int) -> None:
        super().__init__()
        given = {name: torch.tensor(array) for name, array in checkpoint.items()}

        def loaded(layer: nn.Module, *names: str, scale: Tensor | float = 1.0) -> nn.Module:
            weight, bias = (
                torch.cat([given[f"{name}.{part}"] for name in names]) for part in ("weight", "bias")
            )
            layer.load_state_dict(
                {"weight": (weight.transpose(0, -1) * scale).transpose(0, -1), "bias": bias * scale}
            )
            return layer

        def block(name: str) -> nn.ModuleList:
            qkv = (f"{name}.attention.attention.{role}" for role in ("query", "key", "value"))
            first, second = (given[f"{name}.layer_scale{number}.lambda1"] for number in (1, 2))
            return nn.ModuleList(
                [
                    loaded(nn.LayerNorm(width, 1e-6), f"{name}.norm1"),
                    loaded(nn.Linear(width, 3 * width), *qkv),
                    loaded(nn.Linear(width, width), f"{name}.attention.output.dense", scale=first),
                    loaded(nn.LayerNorm(width, 1e-6), f"{name}.norm2"),
                    loaded(nn.Linear(width, 4 * width), f"{name}.mlp.fc1"),
                    loaded(nn.Linear(4 * width, width), f"{name}.mlp.fc2", scale=second),
                ]
            )

        positions, width = given["embeddings.position_embeddings"], len(given["layernorm.bias"])
        grid = positions[:, 1:].unflatten(1, (37, 37)).permute(0, 3, 1, 2)
        self.positions = nn.Buffer(F.interpolate(grid, side // _PATCH, mode="bicubic"))
        self.first = nn.Buffer(given["embeddings.cls_token"] + positions[:, :1])
        self.mean, self.std = (
            nn.Buffer(255 * torch.tensor(triple)[:, None, None]) for triple in (_MEAN, _STD)
        )
        self.patches = loaded(nn.Conv2d(3, width, _PATCH, _PATCH), "embeddings.patch_embeddings.projection")
        self.blocks = nn.ModuleList(block(f"encoder.layer.{number}") for number in range(12))
        self.norm = loaded(nn.LayerNorm(width, 1e-6), "layernorm")

    def forward(self, frames: Tensor) -> Tensor:
        images = (frames.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) / self.std
        tokens = (self.patches(images) + self.positions).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.first.expand(len(frames), -1, -1), tokens], 1)
        for norm1, qkv, out, norm2, widen, narrow in self.blocks:
            parts = qkv(norm1(tokens)).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
            tokens = tokens + out(F.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2))
            tokens = tokens + narrow(F.gelu(widen(norm2(tokens))))
        return self.norm(tokens).float()


def encoder(inputs: dict[str, Any], library: str, precision: str) -> Encode:
    """It takes a multiple of 8 frames, in whichever of two ways is the quicker here."""
    device, frames = choose(inputs, tf32=True), inputs["frames"]
    model, cores = DinoV2(inputs["dinov2"], frames.shape[1]).eval(), len(os.sched_getaffinity(0))
    if library == "PyTorch":
        run = _in_pytorch(model.to(device), precision, device)
        if device.type == "cuda":
            return lambda frames: run(1, frames)
    else:
        run = _in_onnx_runtime(model, precision, frames[:8], cores)

    def encode(threads: int, frames: np.ndarray) -> np.ndarray:
        with ThreadPoolExecutor(cores // threads) as pool:
            return np.concatenate(
                [*pool.map(functools.partial(run, threads), np.split(frames, len(frames) // 8))]
            )

    def seconds(way: Encode) -> float:
        began = time.perf_counter()
        way(frames[: 8 * cores])
        return time.perf_counter() - began

    ways = [functools.partial(encode, threads) for threads in (1, cores)]  # A batch on each core, or on all.
    return min(ways, key=lambda way: min(seconds(way) for _ in range(4)))


def backbone(inputs: dict[str, Any], *, library: str, precision: str) -> Job:
    """The frames' class tokens, at a length of 1."""
    encode = encoder(inputs, library, precision)
    return Job(
        lambda: encode(inputs["frames"])[:, 0],
        lambda vectors: vectors / np.linalg.norm(vectors, axis=1)[:, None],
    )


def video(inputs: dict[str, Any], *, case: str, library: str, precision: str) -> Job:
    """Decodes with PyAV's threads, and encodes ten frames a second while the next are decoded."""
    import av

    encode, side = encoder(inputs, library, precision), inputs["frames"].shape[1]

    def run() -> None:
        with av.open(inputs["folder"] / f"{case}.mp4") as container, ThreadPoolExecutor(1) as thread:
            (stream := container.streams.video[0]).thread_type, chunk, encoded = "AUTO", [], []
            scaler = av.video.reformatter.VideoReformatter()
            for number, frame in enumerate(container.decode(stream)):
                if number % round(stream.average_rate / 10) == 0:
                    chunk.append(
                        scaler.reformat(frame, side, side, "rgb24", interpolation="AREA").to_ndarray()
                    )
                if len(chunk) == 48:
                    encoded.append(thread.submit(lambda frames: encode(frames)[:, 0].copy(), np.stack(chunk)))
                    chunk = []
            for future in encoded:
                future.result()

    return Job(run, lambda _: np.zeros(0))


def _in_pytorch(
    model: DinoV2, precision: str, device: torch.device
) -> Callable[[int, np.ndarray], np.ndarray]:
    model = model.to(getattr(torch, precision))

    @torch.inference_mode()
    def run(threads: int, frames: np.ndarray) -> np.ndarray:
        torch.set_num_threads(threads)
        return model(torch.from_numpy(frames).to(device)).numpy(force=True)

    return run


def _in_onnx_runtime(
    model: DinoV2, precision: str, batch: np.ndarray, cores: int
) -> Callable[[int, np.ndarray], np.ndarray]:
    import onnxruntime
    from onnxruntime.quantization import quant_pre_process, quantize_dynamic

    sessions = {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "dinov2.onnx")
        torch.onnx.export(
            model, (torch.from_numpy(batch),), path, dynamo=False, input_names=["frames"], opset_version=20
        )
        if precision == "int8":  # With no VNNI, the full range of weights would saturate.
            quant_pre_process(path, path, skip_optimization=True, skip_symbolic_shape=True)
            has_vnni = "vnni" in Path("/proc/cpuinfo").read_text()
            quantize_dynamic(path, path, ["MatMul"], per_channel=True, reduce_range=not has_vnni)
        for threads in {1, cores}:
            (options := onnxruntime.SessionOptions()).intra_op_num_threads = threads
            sessions[threads] = onnxruntime.InferenceSession(
                path, options, providers=["CPUExecutionProvider"]
            )
    return lambda threads, frames: sessions[threads].run(None, {"frames": frames})[0]
