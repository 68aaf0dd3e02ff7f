"""tcoh's side of each case, built from the functions that `tcoh run` uses."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import tcoh
from speed.measuring import Job
from tcoh.core.arrays import map_frames, take_frames
from tcoh.core.seam import Learner
from tcoh.experiments.stills.semi_supervised import data_parallel
from tcoh.io import devices
from tcoh.methods.lenet7.training import lenet_learner
from tcoh.methods.ma_dnn import losses
from tcoh.methods.ma_dnn.augmentation import Augmentation
from tcoh.methods.ma_dnn.training import Trainer, TrainingSettings
from tcoh.models.htm import levels

Inputs = dict[str, Any]


def hsr(inputs: Inputs) -> Job:
    """Four iterations of SST-A on 1,000 encoded frames."""
    learner, state = _start(inputs, "htm")
    features = jax.jit(learner.encode)(state, inputs["images"][inputs["flows"][0, 0]])
    tune = jax.jit(_tuner(learner, tcoh.strategies.sst_a))
    rows = jnp.arange(inputs["flows"].shape[2])[None]
    return Job(
        lambda: jax.block_until_ready(tune((state, features), (rows, None)).state),
        lambda tuned: np.asarray(learner.predict(tuned, features) - learner.predict(state, features)),
    )


def lenet7(inputs: Inputs) -> Job:
    """Five passes of SupTR over 1,000 frames, in minibatches of 50."""
    learner, state = _start(inputs, "lenet")
    images = jnp.asarray(inputs["images"])
    batch = inputs["flows"][0, :1], inputs["labels"][0, :1]
    tune, shown = jax.jit(_tuner(learner, tcoh.strategies.suptr)), images[batch[0][0]]
    return Job(
        lambda: jax.block_until_ready(tune((state, images), batch).state),
        lambda tuned: np.asarray(learner.predict(tuned, shown) - learner.predict(state, shown)),
    )


def ten_runs(inputs: Inputs) -> Job:
    """Encodes every frame, and tunes ten runs by SST-A over nine batches, with a test after each."""
    devices.split_cpu(len(inputs["flows"]))
    learner, state = _start(inputs, "htm")
    distinct, rows = np.unique(inputs["test_frames"], return_inverse=True)

    def accuracy(state: Any, features: Any) -> jax.Array:
        outputs = map_frames(lambda chunk: learner.predict(state, take_frames(features, chunk)), distinct)
        return (outputs.argmax(axis=1)[rows] == inputs["test_labels"]).mean()

    def run() -> np.ndarray:
        shared = devices.replicate((state, devices.spread(learner.encode)(state, inputs["images"])))
        tune = _tuner(learner, tcoh.strategies.sst_a, accuracy)
        return _in_chunks(lambda *both: tune(*both).scores)(shared, (inputs["flows"], None))

    return Job(run)


def runs(inputs: Inputs, *, model: str, together: bool) -> Job:
    """Ten runs of SupTR on one batch: spread as `tcoh run` spreads them, or each in a call of its own."""
    if together:
        devices.split_cpu(len(inputs["flows"]))
    learner, state = _start(inputs, model)
    used, rows = np.unique(inputs["flows"][:, :1], return_inverse=True)
    shared = devices.replicate((state, jax.jit(learner.encode)(state, inputs["images"][used])))
    items, tune = (rows, inputs["labels"][:, :1]), _tuner(learner, tcoh.strategies.suptr)

    def outputs(shared: Any, item: Any) -> jax.Array:
        return learner.predict(tune(shared, item).state, take_frames(shared[1], np.arange(100)))

    spread, alone = _in_chunks(outputs), jax.jit(outputs)
    if together:
        return Job(lambda: spread(shared, items))
    return Job(lambda: np.stack([alone(shared, item) for item in zip(*items, strict=True)]))


def sst_p(_: Inputs, *, together: bool) -> Job:
    """Four splits of 2,048 synthetic frames of 768 features: in one call, or each in its own."""
    rng, frames = np.random.default_rng(0), np.arange(2048)
    truth, videos = frames // 32 % 4, frames // 256
    means, offsets, noise = (rng.normal(size=(4, rows, 768)) for rows in (4, 8, len(frames)))
    splits = np.float32(means[:, truth] + offsets[:, videos] + 2 * noise)

    def beliefs(_: None, features: Any) -> jax.Array:
        labels = np.where(videos == 0, truth, -1)
        return tcoh.sst_p(features, labels, videos, frames / 5, classes=4, most_labels=256).beliefs

    spread, alone = devices.spread(devices.for_each(beliefs)), jax.jit(beliefs)
    return Job(
        lambda: spread(None, splits) if together else np.stack([alone(None, split) for split in splits])
    )


def madnn(inputs: Inputs) -> Job:
    """One step of the full-width network on 100 colour images. An accelerator convolves in bfloat16."""
    method = losses.all_methods(losses.MemoryLossSettings(), losses.ConsistencySettings())["ma_dnn"]
    key, images, start = jax.random.key(0), jnp.asarray(inputs["pixels"]), inputs["convnet"]

    def stepper(model: tcoh.ConvNet13, augmentation: Augmentation) -> Callable[[], Any]:
        trainer = Trainer(model, method, augmentation, TrainingSettings(), 10**6)
        state = jax.jit(trainer.init)(key, images)._replace(variables=start)
        state, step = devices.replicate(state), data_parallel(trainer)

        def advance() -> Any:
            nonlocal state
            state, _ = step(state, key, images, np.arange(len(images)), inputs["pixel_labels"])
            return jax.block_until_ready(state)

        return advance

    def numbers(_: Any) -> np.ndarray:  # The two libraries draw other random numbers, so this draws none.
        with jax.default_matmul_precision("highest"):
            step = stepper(tcoh.ConvNet13(10, dropout=0), Augmentation(shift=0, flip=False, colour=0))
            moved = step().variables["params"]
        return np.asarray(moved["_Layer_0"]["kernel"] - start["params"]["_Layer_0"]["kernel"])

    dtype = jnp.float32 if inputs["backend"] == "cpu" else jnp.bfloat16
    return Job(stepper(tcoh.ConvNet13(10, dtype=dtype), Augmentation()), numbers)


def htm_forward(inputs: Inputs) -> Job:
    """Classifies 4,096 frames from their pixels. Its number is the useful operations in that."""
    devices.split_cpu(len(inputs["images"]))
    (learner, state), images = _start(inputs, "htm"), np.resize(inputs["images"], (4096, 32, 32))

    def classify(state: Any, images: jax.Array) -> jax.Array:
        return map_frames(functools.partial(learner.predict, state), learner.encode(state, images))

    spread, shared = devices.spread(classify), devices.replicate(state)
    operations = len(images) * _useful_operations(tcoh.HTM(**inputs["htm_settings"]))
    return Job(lambda: spread(shared, images), lambda _: np.asarray(operations))


def matmul_limit(inputs: Inputs) -> Job:
    """One float32 product that fills the device. Its number is the operations in that."""
    side = 2048 if inputs["backend"] == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (side, side))
    multiply = jax.jit(functools.partial(levels.einsum, "ij,jk->ik"))
    return Job(
        lambda: multiply(matrix, matrix).block_until_ready(), lambda _: np.asarray(2 * matrix.size**1.5)
    )


def _useful_operations(model: tcoh.HTM) -> int:
    """The arithmetic in one frame's sums of products. Exponentials and ranking count as 0."""
    (patches, pixels), (nodes, children) = levels.LEVEL1_CHILDREN.shape, levels.LEVEL3_CHILDREN.shape
    level1 = 2 * patches * pixels * model.filters
    level2 = 2 * patches * model.level2_coincidences * (model.filters + model.level2_groups)
    level3 = nodes * (model.level3_coincidences * children + 2 * model.winners * model.level3_groups)
    return level1 + level2 + level3 + model.output_coincidences * (nodes + 2 * model.classes)


def _start(inputs: Inputs, model: str) -> tuple[Learner, Any]:
    htm, variables = tcoh.HTM(**inputs["htm_settings"]), jax.device_put(inputs[model])
    if model == "htm":
        return tcoh.hsr(htm), variables
    return lenet_learner(tcoh.LeNet7(htm.classes), variables, jax.random.key(0))


def _tuner(learner: Learner, strategy: Any, score: Any = None) -> Callable[[Any, Any], tcoh.Tuned]:
    """Tunes `(state, features)` on `(rows of the features, labels)`."""

    def tune(shared: Any, item: Any) -> tcoh.Tuned:
        (state, features), (rows, labels) = shared, item
        cached = learner._replace(encode=lambda _, rows: take_frames(features, rows))
        evaluate = score and (lambda state: score(state, features))
        return tcoh.tune(cached, strategy, state, rows, labels=labels, evaluate=evaluate)

    return tune


def _in_chunks(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], np.ndarray]:
    """A run on each device at a time on a CPU, and all at once on an accelerator."""
    spread = devices.spread(devices.for_each(function))

    def call(shared: Any, items: Any) -> np.ndarray:
        count = len(items[0])
        size = jax.device_count() if jax.default_backend() == "cpu" else count
        chunks = (take_frames(items, slice(first, first + size)) for first in range(0, count, size))
        return np.concatenate([spread(shared, chunk) for chunk in chunks])

    return call
