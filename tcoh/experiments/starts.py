"""Trains the model that a config names on the labelled batch."""

from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from tcoh.errors import unknown_choice
from tcoh.learners.base import Learner, State
from tcoh.learners.hsr import hsr
from tcoh.learners.htm_pretraining import pretrain_htm
from tcoh.models.htm import HTM

MODELS = ("htm",)


class Start(NamedTuple):
    """A model after the labelled batch, and the number of updates that it takes on each later batch."""

    learner: Learner
    state: State
    iterations: int


def check_model(config: ConfigDict) -> None:
    """Refuses a model's settings before any time is spent."""
    if config.model not in MODELS:
        raise unknown_choice("model", config.model, MODELS)
    hsr(HTM(classes=2), tuned=config.hsr.tuned)


def train_start(config: ConfigDict, images: np.ndarray, labels: np.ndarray, classes: int) -> Start:
    """The state that every run and strategy starts from."""
    model, variables = pretrain_htm(HTM(classes, **config.htm), jax.random.key(config.seed), images, labels)
    learner = hsr(model, tuned=config.hsr.tuned, step=config.hsr.step, knee=config.hsr.knee)
    return Start(learner, variables, config.hsr.iterations)
