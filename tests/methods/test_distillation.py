import numpy as np
import pytest

from tcoh.methods.distillation import answer, desired_outputs, fit_head


def on_circle(*degrees):
    return np.float32(np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]))


LESSONS = on_circle(0, 5, 10, 15, 60, 65, 70, 75)
BELIEFS = np.eye(2, dtype=np.float32).repeat(4, axis=0)


def answers(degrees, lessons=LESSONS, beliefs=BELIEFS, known=None, unknown=False):
    head = fit_head(lessons, beliefs, np.ones(len(lessons), bool) if known is None else known)
    outputs, is_sure = answer(head, lessons, on_circle(*degrees), unknown=unknown)
    return outputs.argmax(axis=1).tolist(), is_sure.tolist()


def test_half_of_a_target_is_the_class_and_half_is_what_the_frame_is_like():
    found = desired_outputs(np.float32([[0.8, 0.2]]), np.float32([[0]]), np.float32([[1], [3]]))
    nearer = 1 / (1 + np.exp(-8 * (9 - 1) / 5))
    np.testing.assert_allclose(found, [[0.4, 0.1, nearer / 2, (1 - nearer) / 2]], atol=1e-6)


def test_the_head_is_a_kernel_ridge_regression_that_ignores_padding():
    distances = ((LESSONS[:, None] - LESSONS) ** 2).sum(axis=2)
    expected = np.linalg.solve(np.exp(-distances / distances.mean()) + 0.1 * np.eye(8), BELIEFS - 0.5)
    head = fit_head(*(np.pad(part, ((0, 3), (0, 0))) for part in (LESSONS, BELIEFS)), np.ones(11, bool))
    np.testing.assert_allclose(head.coefficients, np.pad(expected, ((0, 3), (0, 0))), atol=1e-3)
    assert head.class_distance == pytest.approx(2 - 2 * np.cos(np.radians(55)), abs=1e-5)


def test_it_answers_near_its_lessons_and_hands_over_between_them_and_far_away():
    guesses, is_sure = answers([7, 68, 37.5, 150])
    assert (guesses[:2], is_sure) == ([0, 1], [True, True, False, False])


def test_one_corrected_lesson_is_never_outvoted():
    lessons, beliefs = np.vstack([LESSONS, on_circle(7)]), np.vstack([BELIEFS, [[0, 1]]]).astype("f")
    assert answers([7, 14], lessons, beliefs) == ([0, 0], [False, True])


def test_it_hands_over_what_the_teacher_would_give_no_class():
    known = np.arange(8) > 0
    assert answers([0, 15], known=known, unknown=True)[1] == [False, True]
    assert answers([0, 15], known=known)[1] == [True, True]


def test_it_is_as_confident_as_a_doubtful_teacher():
    beliefs = np.float32(0.2 + 0.6 * BELIEFS)
    outputs, _ = answer(fit_head(LESSONS, beliefs, np.ones(8, bool)), LESSONS, LESSONS, unknown=False)
    assert outputs.max(axis=1).mean() == pytest.approx(0.8, abs=0.015)
