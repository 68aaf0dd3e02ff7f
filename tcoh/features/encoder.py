"""The frozen part of a model: from a frame's pixels to its embedding."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from onnxruntime import InferenceSession

from tcoh.core.arrays import pad_rows
from tcoh.errors import unknown_choice
from tcoh.features import own_backbone, views
from tcoh.features.backbones import Backbone, Weights
from tcoh.io.cores import usable_cores
from tcoh.models.siglip import ImageTower
from tcoh.onnx.runtime import RECIPE, run_each, session_of

Embeddings = Float[np.ndarray, "time feature"]

_LARGEST_GRAPH = 2e9  # Bytes. ONNX has a limit.
INT8, FLOAT32 = PRECISIONS = "int8", "float32"
VARIABLE = "TCOH_PRECISION"


def checked_precision(name: str, setting: str) -> str:
    if name not in PRECISIONS:
        raise unknown_choice(setting, name, PRECISIONS)
    return name


def users_precision() -> str:
    """That of the commands, and of `tcoh.load`, `tcoh.fit` and `tcoh.embed`."""
    return checked_precision(os.environ.get(VARIABLE) or INT8, VARIABLE)


@dataclasses.dataclass(frozen=True)
class Encoder:
    """A backbone, the side of the frames that it gets, and its weights.

    A CPU runs MobileNets in ONNX Runtime, and DINOv2 too, at the `precision` given. All else runs in JAX,
    in float32.
    """

    backbone: Backbone
    size: int
    weights: Weights
    precision: str = dataclasses.field(default_factory=users_precision)

    @functools.cached_property
    def runs_graph(self) -> bool:
        if not self.backbone.network or self._is_siglip or jax.default_backend() != "cpu":
            return False
        return sum(4 * leaf.size for leaf in jax.tree.leaves(self.weights)) < _LARGEST_GRAPH

    @property
    def _is_siglip(self) -> bool:
        network = self.backbone.network
        return network is not None and isinstance(network.module, ImageTower)

    @property
    def is_rounded(self) -> bool:
        """Whether its products have 8-bit factors."""
        network = self.backbone.network
        return bool(network and network.is_dinov2) and self.runs_graph and self.precision == INT8

    @functools.cached_property
    def exact(self) -> "Encoder":
        """The same in float32."""
        return dataclasses.replace(self, precision=FLOAT32) if self.is_rounded else self

    @property
    def is_light(self) -> bool:
        """Whether encoding a frame is quicker than looking it up."""
        return self.backbone.compiled and not self.backbone.network

    @property
    def chunk(self) -> int:
        """Frames encoded at once."""
        if self._is_siglip:
            return 2  # One frame fills a CPU, and padding a lone photo would cost seconds.
        if self.runs_graph:
            return min(32 * usable_cores(), 256)  # The cores wait for each other at the end of each.
        return 64 if self.is_light else own_backbone.CHUNK

    @property
    def features(self) -> int:
        """The length of an embedding. Working it out also checks the weights' shapes."""
        frame = jax.ShapeDtypeStruct((1, self.size, self.size, 3), jnp.uint8)
        return _compiled_forward.eval_shape(self.backbone, self.size, self.weights, frame).shape[1]

    @property
    def views(self) -> dict[str, slice]:
        return self.backbone.parts

    @property
    def memory_view(self) -> slice:
        return self.views[self.backbone.memory_view]

    @functools.cached_property
    def digest(self) -> bytes:
        """The same for two encoders that give the same embeddings in float32."""
        digest = hashlib.sha256(f"{self.backbone.name} {self.size}".encode())
        for leaf in jax.tree.leaves(self.weights):
            digest.update(np.ascontiguousarray(leaf).data)
        return digest.digest()

    @property
    def cache_name(self) -> bytes:
        backbone = self.backbone
        own = f" {backbone.version} {backbone.scale}" * (not backbone.compiled)
        return self.digest + f"{backbone.width} {RECIPE * self.is_rounded}{own}".encode()

    def session(self, side: int, dtype: str) -> InferenceSession:
        """Runs `forward` on one frame of that side and type."""
        if (side, dtype) not in self._sessions:
            build = functools.partial(_embedding_graph, self, side, dtype)
            self._sessions[side, dtype] = session_of(f"{self.cache_name.hex()}-{side}-{dtype}", build)
        return self._sessions[side, dtype]

    @functools.cached_property
    def _sessions(self) -> dict[tuple[int, str], InferenceSession]:
        return {}

    def without_scene(self, embeddings: Embeddings) -> Embeddings:
        """The views that describe the object. A user's own features are as that code gave them."""
        parts = [part for name, part in self.views.items() if not name.startswith("scene")]
        return np.hstack([embeddings[:, part] for part in parts]) / self.backbone.scale

    def __call__(self, frames: Sequence[np.ndarray], chunk: int) -> Embeddings:
        """The embeddings of at most `chunk` square RGB frames, in bytes or in 0..1.

        For JAX, fewer are padded, so that nothing is compiled again.
        """
        if self.runs_graph:
            frames = [frame if frame.dtype == np.uint8 else frame.astype(np.float32) for frame in frames]
            return run_each(self.session(len(frames[0]), frames[0].dtype.name), frames)
        encode = _compiled_forward if self.backbone.compiled else forward
        padded = pad_rows(np.stack(frames), chunk, "edge")
        return np.asarray(encode(self.backbone, self.size, self.weights, padded))[: len(frames)]


def forward(backbone: Backbone, size: int, weights: Weights, pixels: Any) -> Array:
    images = views.resized(pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels, size)
    with jax.default_matmul_precision("highest"):  # An accelerator's default has 8 to 11 bits.
        return backbone.embeddings(images, backbone.network and backbone.network.tokens(weights, images))


def _embedding_graph(encoder: Encoder, side: int, dtype: str) -> bytes:
    from tcoh.onnx import nodes, primitives, quantisation, translation

    embeddings = translation.translate(
        functools.partial(forward, encoder.backbone, encoder.size, encoder.weights),
        nodes.graph_input("frame", dtype, (1, side, side, 3)),
        dtype,
        {"attend_by_head": primitives.runtime_attention},
    )
    embeddings = quantisation.quantised(embeddings, quick=True) if encoder.is_rounded else embeddings
    return nodes.to_model({"embedding": embeddings}).SerializeToString()


_compiled_forward = jax.jit(forward, static_argnums=(0, 1))
