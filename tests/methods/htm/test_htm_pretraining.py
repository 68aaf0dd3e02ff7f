import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tcoh.errors import InputError
from tcoh.methods.htm.pretraining import pretrain_htm
from tcoh.models.htm import HTM, levels

# Class 3 has no frames.
SMALL = HTM(
    classes=4,
    filters=10,
    level2_coincidences=24,
    level2_groups=6,
    level3_coincidences=100,
    level3_groups=6,
    winners=4,
)
LABELS = np.repeat([0, 1, 2, 0], 12)


def drifting_stripes(seed):
    """Four noisy clips. The class is the direction of the stripes."""
    rng = np.random.default_rng(seed)
    rows, columns = np.ogrid[:32, :32]
    angles = (LABELS * np.pi / 3)[:, None, None]
    phases = (rng.uniform(0, 7) + 0.5 * np.arange(len(LABELS)))[:, None, None]
    stripes = np.sin(0.7 * (rows * np.cos(angles) + columns * np.sin(angles)) + phases)
    return (0.5 + 0.3 * stripes + rng.uniform(-0.05, 0.05, stripes.shape)).astype(np.float32)


IMAGES = drifting_stripes(0)


def pretrain(images=IMAGES, labels=LABELS, model=SMALL, seed=0):
    return jax.device_get(pretrain_htm(model, jax.random.key(seed), images, labels))


@pytest.fixture(scope="module")
def trained():
    return pretrain()


@pytest.fixture(scope="module")
def traced(trained):
    """Level 2's messages, level 3's groups and the output node's activations for the training frames."""

    def trace(net, images):
        messages = net.level2(net.level1(images))
        winners = net.level3(messages)
        return messages, levels.level3_groups(winners, net.pcg3), net.output_activations(winners)

    model, variables = trained
    return jax.device_get(jax.jit(lambda v, images: model.apply(v, images, method=trace))(variables, IMAGES))


def assert_distributions(variables):
    for name, matrix in variables["params"].items():
        assert np.isfinite(matrix).all() and matrix.min() > 0, name
        assert_allclose(matrix.sum(axis=-2), 1, atol=1e-5, err_msg=name)


def test_it_classifies_unseen_frames(trained):
    model, variables = trained
    assert_array_equal(np.argmax(jax.jit(model.apply)(variables, drifting_stripes(1)), axis=1), LABELS)


def test_the_model_is_cut_to_the_flow_and_fits_its_variables(trained):
    model, variables = trained
    assert model.level3_coincidences == len(IMAGES)
    assert model.output_coincidences <= len(IMAGES)
    chex.assert_trees_all_equal_shapes_and_dtypes(
        variables, jax.eval_shape(model.init, jax.random.key(0), IMAGES)
    )
    assert_distributions(variables)


def test_the_key_decides_the_result(trained):
    chex.assert_trees_all_equal(pretrain()[1], trained[1])
    assert not np.allclose(
        pretrain(seed=1)[1]["structure"]["filter_bank"], trained[1]["structure"]["filter_bank"]
    )


def test_only_pcw_and_the_prior_depend_on_labels(trained):
    model, variables = pretrain(labels=np.random.default_rng(0).integers(4, size=len(LABELS)))
    assert model == trained[0]
    changed = {
        name
        for collection, arrays in variables.items()
        for name, array in arrays.items()
        if not np.array_equal(array, trained[1][collection][name])
    }
    assert changed == {"pcw", "class_prior"}


def test_coincidences_are_patterns_of_winning_groups_that_occurred(trained, traced):
    structure, (messages, groups, _) = trained[1]["structure"], traced
    for kept, children in zip(structure["coincidences3"], levels.LEVEL3_CHILDREN, strict=True):
        assert sorted(kept.tolist()) == sorted(messages.argmax(axis=2)[:, children].tolist())
    assert sorted(map(tuple, structure["coincidences4"])) == sorted(set(map(tuple, groups.argmax(axis=2))))


def test_pcw_and_the_prior_count_winners(trained, traced):
    model, variables = trained
    counts = np.zeros((model.output_coincidences, 3))
    for winner, label in zip(traced[2].argmax(axis=0), LABELS, strict=True):
        counts[winner, label] += 1
    assert_allclose(variables["params"]["pcw"][:, :3], counts / [24, 12, 12], atol=1e-3)
    assert_allclose(variables["structure"]["class_prior"], [0.5, 0.25, 0.25, 0], atol=1e-3)


def test_groups_follow_time_and_not_looks():
    """Six unrelated pictures, shown in alternating pairs. Each pair becomes one level-3 group."""
    rng = np.random.default_rng(0)
    shown = np.concatenate([np.tile(pair, 8) for pair in ([0, 3], [1, 5], [2, 4])])
    images = rng.random((6, 32, 32), np.float32)[shown]
    model, variables = pretrain(images, model=SMALL.clone(level3_groups=3))

    def winning_groups(net):
        return levels.level3_groups(net.level3(net.level2(net.level1(images))), net.pcg3).argmax(axis=2)

    groups = np.asarray(jax.jit(lambda v: model.apply(v, method=winning_groups))(variables))
    pair = np.arange(len(shown)) // 16
    for node in groups.T:
        assert_array_equal(node[:, None] == node, pair[:, None] == pair)


def test_a_still_scene_does_not_use_up_the_groups():
    """Three scenes of 16 equal frames each: 12 copies of each coincidence can never be among 4 winners."""
    labels = np.repeat([0, 1, 2], 16)
    images = IMAGES[[0, 12, 24]][labels]
    model, variables = pretrain(images, labels)
    assert_distributions(variables)
    assert_array_equal(np.argmax(jax.jit(model.apply)(variables, images), axis=1), labels)


def test_a_flow_that_never_moves_still_gives_distributions():
    assert_distributions(pretrain(np.repeat(IMAGES[:1], len(LABELS), axis=0))[1])


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (IMAGES[:1], LABELS[:1], "two or more frames"),
        (IMAGES, LABELS[:-1], "a label each"),
        (IMAGES, LABELS[:, None], "a label each"),
        (IMAGES, LABELS + 2, r"labels must be in 0\.\.3, not 2\.\.4"),
        (IMAGES, LABELS - 1, r"labels must be in 0\.\.3, not -1\.\.1"),
        (IMAGES, LABELS / 2, "whole numbers"),
        (np.tile(IMAGES, (1, 3, 3)), LABELS, "32×32"),
        (np.stack([IMAGES] * 3, axis=3), LABELS, "32×32"),
        ((255 * IMAGES).astype(np.uint8), LABELS, "floats in 0..1"),
        (np.where(IMAGES > 0.8, np.nan, IMAGES), LABELS, "finite"),
        (np.zeros_like(IMAGES), LABELS, "too few for 6 groups"),
    ],
)
def test_bad_input_is_named(images, labels, message):
    with pytest.raises(InputError, match=message):
        pretrain(images, labels)
