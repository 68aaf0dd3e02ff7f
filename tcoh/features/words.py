"""Reads classes in words, and embeds them in the space of the backbone `siglip`."""

import string
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float, Int

from tcoh.core.arrays import unit
from tcoh.errors import InputError
from tcoh.io.pretrained import PRETRAINED, download, load_pretrained
from tcoh.models import siglip

_LENGTH, _END = 64, 1  # The tokens in a row, and the one that ends and pads it.
_VOCABULARY_FILE = "spiece.model"
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def tokenise(phrases: Sequence[str], vocabulary: Path) -> Int[np.ndarray, "phrase length"]:
    """As SigLIP was trained: in lower case, with no punctuation. It refuses what it could only garble."""
    import sentencepiece

    try:
        pieces = sentencepiece.SentencePieceProcessor(model_proto=vocabulary.read_bytes())
    except (OSError, RuntimeError) as error:
        raise InputError(f"{vocabulary}: missing, or not SigLIP's vocabulary.") from error
    rows = np.full((len(phrases), _LENGTH), _END)
    for row, phrase in zip(rows, phrases, strict=True):
        tokens = pieces.encode(" ".join(phrase.lower().translate(_NO_PUNCTUATION).split()))
        if not tokens or any(map(pieces.is_byte, tokens)):
            raise InputError(f"SigLIP cannot read {phrase!r}. Describe the class in English, as NAME=WORDS.")
        if len(tokens) >= _LENGTH:
            raise InputError(f"{phrase[:60]!r}... is too long. SigLIP reads {_LENGTH - 1} parts of words.")
        row[: len(tokens)] = tokens
    return rows


def embed_words(
    phrases: Sequence[str], weights_path: Path | None = None
) -> Float[np.ndarray, "phrase feature"]:
    """Vectors of length 1. Beside a local copy of the weights must lie the vocabulary, `spiece.model`."""
    folder = weights_path and (weights_path if weights_path.is_dir() else weights_path.parent)
    hub = PRETRAINED["siglip"]
    rows = tokenise(phrases, folder / _VOCABULARY_FILE if folder else download(hub, _VOCABULARY_FILE))
    weights = {"params": siglip.text_params(load_pretrained(hub, path=weights_path, prefix="text_model."))}
    weights, tower = jax.device_put(weights), jax.jit(siglip.TextTower().apply)
    with jax.default_matmul_precision("highest"):
        return np.concatenate([unit(tower(weights, row[None])) for row in rows])


def parse_classes(specs: Sequence[str]) -> dict[str, str]:
    """Maps each name to its words, from NAME or NAME=WORDS."""
    found: dict[str, str] = {}
    for spec in specs:
        name, equals, words = (part.strip() for part in unicodedata.normalize("NFC", spec).partition("="))
        if not name or (equals and not words):
            raise InputError(f'--class={spec} must be NAME or NAME=WORDS, as in --class="rock=a fist"')
        if name in found:
            raise InputError(f"--class={spec} repeats the name {name!r}")
        found[name] = words or as_words(name)
    return found


def as_words(name: str) -> str:
    return name.replace("_", " ").replace("-", " ")
