import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from scipy.special import softmax

from tcoh import Targets
from tcoh.methods.backprop import backprop

RNG = np.random.default_rng(0)
FRAMES = RNG.normal(size=(7, 4)).astype(np.float32)
DESIRED = RNG.dirichlet(np.ones(3), 7).astype(np.float32)


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, frames):
        return nn.Dense(3)(nn.BatchNorm(use_running_average=True)(frames))


def wrapped(module, optimizer, **settings):
    return backprop(module, jax.jit(module.init)(jax.random.key(0), FRAMES), optimizer, **settings)


@pytest.mark.parametrize(
    ("minibatch", "steps"), [(100, [range(7)]), (3, [[0, 3, 6], [1, 4], [2, 5]]), (1, np.arange(7)[:, None])]
)
def test_an_update_is_softmax_regression_over_each_frame_once(minibatch, steps):
    learner, state = wrapped(nn.Dense(3, use_bias=False), optax.sgd(0.5), minibatch=minibatch)
    kernel = np.asarray(state.variables["params"]["kernel"])
    for rows in steps:
        frames = FRAMES[rows]
        kernel = kernel - 0.5 * frames.T @ (softmax(frames @ kernel, axis=1) - DESIRED[rows]) / len(rows)
    state = jax.jit(learner.update)(state, FRAMES, DESIRED)
    np.testing.assert_allclose(state.variables["params"]["kernel"], kernel, atol=1e-5)


def test_a_weight_scales_a_frames_gradient():
    learner, state = wrapped(nn.Dense(3, use_bias=False), optax.sgd(0.5))
    kernel, weights = np.asarray(state.variables["params"]["kernel"]), np.float32([1, 0, 0.5, 0, 0, 1, 0.2])
    expected = kernel - 0.5 * FRAMES.T @ (weights[:, None] * (softmax(FRAMES @ kernel, axis=1) - DESIRED)) / 7
    state = jax.jit(learner.update)(state, FRAMES, Targets(DESIRED, weights))
    np.testing.assert_allclose(state.variables["params"]["kernel"], expected, atol=1e-5)


def test_a_flow_of_no_weight_changes_nothing_even_under_momentum_and_decay():
    learner, state = wrapped(nn.Dense(3), optax.adamw(0.1, weight_decay=0.5), minibatch=3)
    state = learner.update(state, FRAMES, DESIRED)
    jax.tree.map(np.testing.assert_array_equal, learner.update(state, FRAMES, Targets(DESIRED, 0.0)), state)


def test_its_own_outputs_teach_nothing():
    learner, state = wrapped(Normalised(), optax.sgd(1.0))
    after = jax.jit(lambda state: learner.update(state, FRAMES, learner.predict(state, FRAMES)))(state)
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-6), after.variables, state.variables)


def test_runs_learn_their_own_labels_and_keep_other_collections():
    learner, state = wrapped(Normalised(), optax.adamw(0.1))
    labels = np.stack([FRAMES[:, :3].argmax(axis=1), FRAMES[:, :3].argmin(axis=1)])

    def run(labels):
        desired = jax.nn.one_hot(labels, 3)
        tuned = jax.lax.fori_loop(0, 100, lambda _, state: learner.update(state, FRAMES, desired), state)
        return learner.predict(tuned, FRAMES).argmax(axis=1), tuned.variables["batch_stats"]

    guesses, statistics = jax.jit(jax.vmap(run))(labels)
    np.testing.assert_array_equal(guesses, labels)
    np.testing.assert_array_equal(statistics["BatchNorm_0"]["mean"], 0)
    np.testing.assert_array_equal(statistics["BatchNorm_0"]["var"], 1)
