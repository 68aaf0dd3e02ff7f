import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import Ridge

import tcoh
from tcoh.methods.network_tuning import PARTS, PENALTY, Trunk, changed, fit_head, network_learner, no_changes
from tcoh.models.dinov2 import DinoV2

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
WEIGHTS = {
    "norm": {"scale": np.ones(2, np.float32), "bias": np.zeros(2, np.float32)},
    "dense": {"kernel": np.float32([[1, 0.2], [0, 0]])},
}


def tail(weights, tokens):
    """As it comes, it is blind to the second channel."""
    return (tokens[:, 0] * weights["norm"]["scale"] + weights["norm"]["bias"]) @ weights["dense"]["kernel"]


def trunk(labels):
    tokens = np.float32(np.c_[RNG.normal(size=len(labels)), 2 * labels - 1])[:, None]
    return Trunk(tokens[:, None], tail(WEIGHTS, tokens)[:, None])


def tuned(targets=None, labels=None, **settings):
    truth = np.arange(40) % 2
    known = truth[:8] if labels is None else labels
    learner, state = network_learner(
        tail, WEIGHTS, KEY, trunk(truth[: len(known)]), known, 2, steps=200, **settings
    )
    stream = jax.tree.map(lambda part: part[None], trunk(truth))
    state = tcoh.tune(learner, lambda _: targets or np.eye(2)[truth], state, stream).state
    return state, (learner.predict(state, trunk(truth)).argmax(axis=1) == truth).mean()


@pytest.mark.parametrize(("part", "pace"), [("lora", 30), ("blocks", 400)])
def test_tuning_finds_what_the_frozen_network_is_blind_to(part, pace):
    assert tuned(tuned=part, pace=pace, memory_weight=0.1)[1] == 1


def test_the_norms_alone_cannot_and_nothing_else_moves():
    state, accuracy = tuned(tuned="norms")
    assert accuracy < 0.75
    assert sorted(state.params["changes"]) == ["norm/bias", "norm/scale"]


def test_with_no_targets_only_the_labels_teach():
    assert tuned(tcoh.Targets(1 - np.eye(2)[np.arange(40) % 2], 0.0), tuned="lora", pace=30)[1] == 1


@pytest.mark.parametrize("part", PARTS)
def test_it_starts_as_the_pretrained_network(part):
    jax.tree.map(np.testing.assert_array_equal, changed(WEIGHTS, no_changes(KEY, WEIGHTS, part, 3)), WEIGHTS)


def test_the_head_is_a_ridge_regression_on_every_view():
    embeddings, desired, weights = (
        RNG.normal(size=(9, 2, 4)),
        RNG.dirichlet(np.ones(3), 9),
        RNG.uniform(size=9),
    )
    head = fit_head(jnp.asarray(embeddings), jnp.asarray(desired), jnp.asarray(weights))
    peer = Ridge(PENALTY).fit(embeddings.reshape(18, 4), desired.repeat(2, 0), weights.repeat(2) / 2)
    logits = (embeddings[:, 0] - head["centre"]) @ head["kernel"] + head["bias"]
    np.testing.assert_allclose(logits, 6 * peer.predict(embeddings[:, 0]), atol=1e-4)


@pytest.mark.parametrize("registers", [0, 2])
def test_a_trunk_and_its_tail_are_the_whole_network(registers):
    model = DinoV2(width=8, depth=3, num_heads=2, position_grid=2, registers=registers)
    images = np.float32(RNG.normal(size=(2, 28, 28, 3)))
    variables = jax.jit(model.init)(KEY, images)
    in_two = model.apply(variables, model.apply(variables, images, until=2), 2, method="rest")
    np.testing.assert_allclose(in_two, model.apply(variables, images), atol=1e-5)
