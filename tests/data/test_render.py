import numpy as np
import pytest

from tcoh.data.toys.render import Light, Part, render
from tcoh.errors import InputError

HEADLAMP = [Light((0, 0, 1), strength=1, ambient=0)]


@pytest.mark.parametrize(
    ("solid", "azimuth", "elevation", "area"),
    [
        ("ellipsoid", 0, 0, np.pi * 0.5 * 0.25),
        ("ellipsoid", 0, 90, np.pi * 0.75 * 0.5),
        ("box", 90, 0, 1.5 * 0.5),
        ("box", 45, 0, (1.5 + 1) * 0.5**0.5 * 0.5),
        ("cylinder", 90, 0, np.pi * 0.75 * 0.25),
        ("cylinder", 0, 0, 1 * 0.5),
    ],
)
def test_silhouettes_have_their_geometric_areas(solid, azimuth, elevation, area):
    rendering = render([Part(solid, (0, 0, 0), (0.75, 0.5, 0.25))], azimuth, elevation, HEADLAMP, size=64)
    assert 4 * rendering.coverage.mean() == pytest.approx(area, rel=0.015)


def test_a_ball_follows_lamberts_law():
    lamp = Light((3, 0, 4), strength=0.5, ambient=0.1)
    rendering = render([Part("ellipsoid", (0, 0, 0), (1, 1, 1))], 33, 21, [lamp], size=5, supersampling=1)
    right = np.array([-0.8, -0.4, 0, 0.4, 0.8])
    expected = 0.1 + 0.5 * np.maximum(0.6 * right + 0.8 * np.sqrt(1 - right**2), 0)
    np.testing.assert_allclose(rendering.shading[0, 0, 2], expected, atol=1e-5)


def test_a_turned_box_shows_two_faces():
    rendering = render([Part("box", (0, 0, 0), (0.5, 0.5, 0.5), yaw=30)], 0, 0, HEADLAMP, size=16)
    np.testing.assert_allclose(rendering.shading[0, 0, 8, [3, 11]], [0.5, 0.75**0.5], atol=1e-5)


def test_the_nearer_part_hides_the_farther():
    parts = [Part("box", (x, 0, 0), (0.1, 0.5, 0.5), albedo=shade) for x, shade in [(0.5, 0.2), (-0.5, 0.9)]]
    np.testing.assert_allclose(render(parts, [0, 180], 0, HEADLAMP).shading[:, 0, 16, 16], [0.2, 0.9], 1e-5)


def test_up_is_up_and_a_facing_shapes_left_is_on_the_right():
    rendering = render([Part("box", (0, 0.5, 0.5), (0.5, 0.5, 0.5))], 0, 0, HEADLAMP, size=2)
    np.testing.assert_allclose(rendering.over(0.3)[0, 0], [[0.3, 1], [0.3, 0.3]], atol=1e-6)


def test_a_shape_out_of_sight_leaves_the_background():
    assert (render([Part("box", (0, 9, 0), (1, 1, 1))], 0, 0, HEADLAMP).over(0.5) == 0.5).all()


@pytest.mark.parametrize(("azimuths", "size"), [([0, 1, 2], 8), ([0, np.nan], 8), ([0, 1], 0)])
def test_bad_arguments_are_refused(azimuths, size):
    with pytest.raises(InputError):
        render([], azimuths, [0, 0], HEADLAMP, size=size)
