import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tcoh import Guard, InputError, Learner, TakesTargets, Targets
from tcoh.core.guard import VERDICTS, Health, Probes, judge, measure
from tcoh.core.loop import tune
from tcoh.strategies import sst_b, sst_m, supt

# Frames are their own outputs, and the state sums the desired outputs.
SUMMING = Learner(lambda state, frames: frames, lambda state, frames, desired: state + desired.sum(axis=0))
BATCHES = jnp.array([[[1.0, 0], [1, 0], [0, 1]], [[0, 1], [0.5, 0.5], [0.5, 0.5]]])


def test_each_batch_is_its_own_flow_and_is_scored():
    tuned = tune(SUMMING, sst_b, jnp.zeros(2), BATCHES, evaluate=lambda state: state)
    np.testing.assert_allclose(tuned.scores, [[3, 0], [3.5, 2.5]])


def test_log_by_hand():
    log = tune(SUMMING, sst_b, jnp.zeros(2), BATCHES).log
    assert log.taught.tolist() == [[False, False, True], [False, True, False]]
    np.testing.assert_allclose(log.used, [1 / 3, 1 / 3])
    np.testing.assert_allclose(log.entropy, [0, 2 / 3], atol=1e-6)
    np.testing.assert_allclose(log.balance, [0.9183, 0.9183], atol=1e-4)
    assert log.cuts.tolist() == [0, 1]


def test_iterations_use_fresh_outputs():
    doubling = Learner(
        lambda state, frames: state * frames, lambda _, __, desired: desired.sum(), iterations=3
    )
    assert tune(doubling, lambda outputs: outputs, jnp.ones(()), jnp.ones((1, 1, 2))).state == 8


def test_labels_reach_only_a_strategy_that_names_them():
    labels = jnp.ones((2, 3), int)
    assert tune(SUMMING, supt, jnp.zeros(2), BATCHES, labels=labels).state.tolist() == [0, 6]
    assert tune(SUMMING, sst_b, jnp.zeros(2), BATCHES, labels=labels).state.tolist() == [3.5, 2.5]


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (supt, "labels"),
        (sst_m, "familiarity"),
        (lambda outputs: outputs[0], "shape"),
        (lambda outputs: None, "shape None"),
        (lambda outputs: Targets(outputs, outputs), "weights"),
    ],
)
def test_a_strategy_that_cannot_run_is_explained(strategy, message):
    with pytest.raises(InputError, match=message):
        tune(SUMMING, strategy, jnp.zeros(2), BATCHES)


def test_weights_reach_a_learner_that_declares_them_and_scale_the_error_of_any_other():
    def strategy(outputs):
        desired = jnp.array([[0, 1.0], [jnp.nan, jnp.nan], [1, 0]])
        return Targets(desired, jnp.array([0.25, 0, 1]), undecided=jnp.array([False, False, True]))

    plain = tune(
        SUMMING._replace(update=lambda _, frames, desired: desired - frames),
        strategy,
        BATCHES[0],
        BATCHES[:1],
    )
    assert plain.state.tolist() == [[-0.25, 0.25], [0, 0], [0, 0]]
    assert (plain.log.taught.tolist(), plain.log.undecided) == ([[True, False, True]], pytest.approx(1 / 3))
    declared = SUMMING._replace(update=TakesTargets(lambda _, __, targets: targets.arrays()[1]))
    assert tune(declared, strategy, jnp.zeros(3), BATCHES[:1]).state.tolist() == [0.25, 0, 0]
    assert tune(declared, sst_b, jnp.zeros(3), BATCHES[:1]).state.tolist() == [1, 1, 1]


def test_a_strategy_gets_the_encoded_features_and_a_fresh_key_at_each_call():
    doubling = SUMMING._replace(encode=lambda _, frames: 2 * frames, predict=lambda _, features: 0 * features)
    assert tune(doubling, lambda outputs, features: features, jnp.zeros(2), BATCHES).state.tolist() == [6, 6]

    def draws(key):
        shifting = SUMMING._replace(
            update=lambda seen, _, desired: jnp.append(seen[1:], desired[0, 0]), iterations=2
        )
        return tune(
            shifting,
            lambda outputs, key: jax.random.uniform(key, outputs.shape),
            jnp.zeros(4),
            BATCHES,
            key=key,
        ).state

    first, again, other = jax.vmap(draws)(jax.vmap(jax.random.key)(jnp.array([1, 1, 2]))).tolist()
    assert first == again
    assert len({*first, *other}) == 8


def test_a_strategy_gets_nothing_that_it_has_not_declared():
    def greedy(outputs, features, key, *more, labels=None, **rest):
        assert (more, labels, rest) == ((), None, {})
        return outputs

    assert tune(SUMMING, greedy, jnp.zeros(2), BATCHES, labels=jnp.ones((2, 3), int)).state.tolist() == [3, 3]


def test_health_by_hand():
    labels, right = jnp.array([0, 0, 1, 1]), jnp.eye(2)[jnp.array([0, 0, 1, 1])]
    constant = jnp.eye(2)[jnp.zeros(4, int)]
    np.testing.assert_allclose(measure(Guard(lambda _: (right, labels)), None), [1, 2])
    np.testing.assert_allclose(measure(Guard(lambda _: Probes(constant, labels, right)), None), [-0.5, 0.5])
    assert measure(Guard(lambda _: (right * jnp.nan, labels)), None).accuracy == 0


@pytest.mark.parametrize(
    ("now", "verdict"), [((0.75, 5), "ok"), ((0.7, 5), "drift"), ((0.78, 3), "collapse"), ((0.9, 3), "ok")]
)
def test_verdicts(now, verdict):
    assert VERDICTS[judge(Guard(None), Health(0.8, 5.0), Health(*now))] == verdict


def probe_with_errors(errors):
    """Of 100 probes, `errors` get the next class, which leaves the classes in balance."""
    labels = jnp.arange(100) % 4
    return jnp.eye(4)[(labels + (jnp.arange(100) < errors)) % 4], labels


ADDING = Learner(lambda state, frames: frames, lambda state, frames, desired: state + frames[0, 0])


def test_guard_keeps_the_last_good_state_and_goes_on_under_vmap():
    changes = jnp.array([[-8.0, 4, 4, -4], [4, 4, 0, 0]])[..., None, None]
    run = jax.vmap(
        lambda batches: tune(ADDING, sst_b, 12.0, batches, guard=Guard(probe_with_errors), evaluate=jnp.array)
    )
    tuned = run(changes)
    assert tuned.scores.tolist() == [[4, 8, 8, 4], [16, 16, 16, 16]]
    assert tuned.log.verdict.tolist() == [[0, 0, 1, 0], [0, 1, 0, 0]]


def test_small_losses_do_not_add_up_across_calls():
    first = tune(ADDING, sst_b, 0.0, jnp.full((1, 1, 1), 4.0), guard=Guard(probe_with_errors))
    second = tune(
        ADDING, sst_b, first.state, jnp.full((1, 1, 1), 4.0), guard=Guard(probe_with_errors, best=first.best)
    )
    assert (first.state, second.state) == (4, 4)


def test_a_row_of_zeros_is_a_desired_output_like_any_other():
    log = tune(SUMMING, lambda outputs: 0 * outputs, jnp.zeros(2), BATCHES).log
    assert (log.undecided.tolist(), log.used.tolist()) == ([0, 0], [1, 1])


def test_a_learner_that_is_not_traceable_takes_flows_of_any_length_and_any_state():
    listing = Learner(
        lambda _, rows: np.eye(2)[rows],
        lambda seen, _, desired: [*seen, desired.argmax(axis=1).tolist()],
        traceable=False,
    )
    tuned = tune(listing, sst_b, [], [np.array([0, 1, 1]), np.array([1, 0])], evaluate=len)
    assert (tuned.state, tuned.scores.tolist()) == ([[0, 0, 1], [1, 1]], [1, 2])
    assert tuned.log.taught.tolist() == [[False, True, False], [False, True, False]]


def test_a_strategy_and_an_update_get_the_context_that_they_name_and_a_mask_stops_learning():
    context = {
        "videos": np.array([[0, 0, 1]]),
        "times": np.float32([[0, 2, 5]]),
        "mask": np.array([[1, 0, 1]]) > 0,
    }
    learner = Learner(
        lambda state, features: jnp.full((3, 2), 0.5),
        lambda state, features, desired, times: desired * times[:, None] + 1,
    )
    tuned = tune(
        learner,
        lambda outputs, videos: jnp.eye(2)[videos],
        jnp.zeros((3, 2)),
        np.ones((1, 3, 1)),
        context=context,
    )
    assert tuned.state.tolist() == [[1, 1], [2, 2], [1, 6]]
    with pytest.raises(InputError, match="update needs times"):
        tune(learner, lambda outputs: outputs, jnp.zeros((3, 2)), np.ones((1, 3, 1)))
