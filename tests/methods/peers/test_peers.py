import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from tcoh import Targets
from tcoh.methods.peers import ma_dnn, mean_teacher, roid, t3a, tent
from tcoh.methods.peers.common import shuffled_minibatches
from tcoh.methods.peers.frigate import frigate
from tcoh.methods.peers.roid import frame_weights, soft_likelihood_ratio

RNG = np.random.default_rng(0)
FLOW = RNG.normal(size=(23, 2, 3)).astype(np.float32)
LABELLED = RNG.normal(size=(1, 2, 3)).astype(np.float32)
KEY = jax.random.key(0)


class Tiny(nn.Module):
    """Has SmallCNN's interface, and is simple enough to write out again below."""

    def setup(self):
        self.norm = nn.BatchNorm(momentum=0.9)
        self.head = nn.Dense(3, bias_init=nn.initializers.normal(0.3))

    def embedding(self, images, *, train=False):
        return self.norm(images.reshape(len(images), -1), use_running_average=not train)

    def __call__(self, images, *, train=False):
        return self.head(self.embedding(images, train=train))


def batch_probabilities(params, images):
    pixels = images.reshape(len(images), -1)
    standard = (pixels - pixels.mean(axis=0)) / np.sqrt(pixels.var(axis=0) + 1e-5)
    hidden = standard * params["norm"]["scale"] + params["norm"]["bias"]
    return jax.nn.softmax(hidden @ params["head"]["kernel"] + params["head"]["bias"])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def assert_close(actual, expected):
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-5), actual, expected)


@pytest.fixture(scope="module")
def variables():
    return jax.tree.map(np.asarray, jax.jit(Tiny().init)(KEY, FLOW))


@pytest.fixture
def start(variables):
    return lambda peer, **settings: peer(Tiny(), variables, KEY, LABELLED, np.array([2]), **settings)


@pytest.mark.parametrize("peer", [tent, mean_teacher, ma_dnn, roid])
def test_the_first_predictions_are_the_models(peer, start, variables):
    learner, state = start(peer)
    assert_close(
        jax.jit(learner.predict)(state, FLOW), special.softmax(Tiny().apply(variables, FLOW), axis=1)
    )


def test_a_tent_step_lowers_entropy_through_batch_norm_alone(start, variables):
    learner, state = start(tent, learning_rate=0.01, minibatch=100, passes=1)
    after = jax.jit(learner.update)(state, FLOW, None).variables

    params = variables["params"]
    slopes = jax.jit(
        jax.grad(lambda weights: jax.scipy.special.entr(batch_probabilities(weights, FLOW)).sum())
    )(params)
    # Adam's first step is the learning rate times the sign of the gradient.
    norm = jax.tree.map(lambda value, slope: value - 0.01 * np.sign(slope), params["norm"], slopes["norm"])
    assert_close(after["params"], {"norm": norm, "head": params["head"]})
    assert_close(after["batch_stats"]["norm"]["mean"], 0.1 * FLOW.mean(axis=0).ravel())


def test_a_mean_teacher_step_follows_the_loss_and_averages_the_student(start, variables):
    settings = {"learning_rate": 0.01, "consistency": 3.0, "decay": 0.75, "label_smoothing": 0, "replay": 1}
    learner, state = start(mean_teacher, **settings, passes=1, minibatch=100, shift=0, flip=False, lighting=0)
    teacher = jax.tree.map(lambda value: 0.5 * value, variables)
    after = jax.jit(learner.update)(state._replace(average=teacher), FLOW, None)

    def loss(params):
        frames = np.concatenate([LABELLED, FLOW])
        outputs, targets = (batch_probabilities(weights, frames) for weights in (params, teacher["params"]))
        return -jnp.log(outputs[0, 2]) + 3 * ((outputs - targets) ** 2).sum() / len(frames)

    slopes = jax.jit(jax.grad(loss))(variables["params"])
    assert_close(after.optimizer_state[0].mu, jax.tree.map(lambda slope: 0.1 * slope, slopes))
    moved = jax.tree.map(lambda value, slope: value - 0.01 * np.sign(slope), variables["params"], slopes)
    assert_close(after.variables["params"], moved)
    assert_close(
        after.average, jax.tree.map(lambda old, new: 0.75 * old + 0.25 * new, teacher, after.variables)
    )
    assert_close(learner.predict(after, FLOW), special.softmax(Tiny().apply(after.average, FLOW), axis=1))


@pytest.mark.parametrize("supports", [1, 4, 30])
def test_t3a_matches_sorted_lists(supports, start, variables):
    learner, state = start(t3a, supports=supports)
    embeddings = np.asarray(learner.encode(state, FLOW))
    head = variables["params"]["head"]
    assert_close(
        learner.predict(state, embeddings), special.softmax(embeddings @ unit(head["kernel"].T).T, 1)
    )

    def uncertainty(vector):
        return stats.entropy(special.softmax(vector @ head["kernel"] + head["bias"]))

    members = [[weights] for weights in head["kernel"].T]
    for embedding in embeddings:
        members[np.argmax(embedding @ head["kernel"] + head["bias"])].append(embedding)
    templates = [
        unit(np.array(sorted(member, key=uncertainty)[:supports])).mean(axis=0) for member in members
    ]

    state = jax.jit(
        lambda state: learner.update(learner.update(state, embeddings[:9], None), embeddings[9:], None)
    )(state)
    assert_close(
        learner.predict(state, embeddings), special.softmax(embeddings @ unit(np.array(templates)).T, 1)
    )


@pytest.mark.parametrize(("peer", "time"), [(tent, 1), (tent, 11), (mean_teacher, 11), (t3a, 1)])
def test_peers_run_under_scan_and_vmap_and_classify_frames_on_their_own(peer, time, start):
    learner, state = start(peer, **({} if peer is t3a else {"minibatch": 4}))

    def run(flows):
        def step(state, flow):
            return learner.update(state, learner.encode(state, flow), None), None

        tuned = jax.lax.scan(step, state, flows)[0]
        return [learner.predict(tuned, learner.encode(tuned, frames)) for frames in (FLOW, FLOW[:1])]

    flows = np.random.default_rng(1).normal(size=(2, 3, time, 2, 3)).astype(np.float32)
    together, alone = jax.jit(jax.vmap(run))(flows)
    assert np.isfinite(together).all()
    assert_close(alone, together[:, :1])
    assert not np.allclose(together[0], together[1])


def test_each_pass_shows_every_frame_in_a_new_order():
    rows = np.asarray(jax.jit(lambda key: shuffled_minibatches(key, 11, 4, 2))(KEY))
    assert rows.shape == (6, 4)
    assert set(rows[:3].ravel()) == set(rows[3:].ravel()) == set(range(11))
    assert not np.array_equal(rows[:3], rows[3:])


def test_the_memory_loss_learns_from_the_flow_and_its_memory_only_from_labels(start):
    def tuned(weight):
        learner, state = start(ma_dnn, weight=weight, passes=1, minibatch=12, replay=2, shift=0)
        return jax.jit(learner.update)(state, FLOW, None)

    with_loss, without = tuned(5.0), tuned(0.0)
    assert not np.allclose(
        *(state.variables["params"]["head"]["kernel"] for state in (with_loss, without)), atol=1e-6
    )
    assert with_loss.carried.keys.any(axis=1).tolist() == [False, False, True]


def test_roids_weights_and_loss_by_hand():
    """The first frame is the most diverse and certain, and the second is just like the recent outputs."""
    logits = np.log(np.float32([[0.1, 0.9], [0.5, 0.5], [0.6, 0.4]]))
    np.testing.assert_allclose(frame_weights(logits, np.float32([0.5, 0.5])), [np.e**3, 0, 0], rtol=1e-5)
    np.testing.assert_allclose(
        soft_likelihood_ratio(logits), [-0.8 * np.log(9), 0, -0.2 * np.log(1.5)], atol=1e-4
    )


def test_roid_moves_only_the_norms_falls_back_to_its_source_and_never_sees_padding(start, variables):
    def params(frames, decay=0.99):
        learner, state = start(roid, learning_rate=0.1, minibatch=8, decay=decay)
        targets = Targets(np.zeros((23, 3)), undecided=np.arange(23) < 17)
        return jax.jit(learner.update)(state, frames, targets).variables["params"]

    after, before = params(FLOW), variables["params"]
    assert_close(after["head"], before["head"])
    assert np.abs(after["norm"]["scale"] - before["norm"]["scale"]).max() > 0.01
    assert_close(params(np.concatenate([FLOW[:17], np.nan * FLOW[17:]])), after)
    assert_close(params(FLOW, decay=0.0), before)


def test_frigates_head_learns_what_no_line_divides_and_never_sees_padding():
    corners = RNG.choice([-1, 1], (40, 2)).astype(np.float32)
    labels = (corners.prod(axis=1) > 0).astype(int)
    learner, state = frigate(
        KEY, np.vstack([corners, np.full((8, 2), np.nan)]), np.append(labels, [-1] * 8), 2
    )
    assert learner.predict(state, corners).argmax(axis=1).tolist() == labels.tolist()
