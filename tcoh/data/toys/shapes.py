"""Five kinds of toy, each built from a few solids with random proportions."""

from collections.abc import Callable

import numpy as np

from tcoh.data.toys.render import Part
from tcoh.errors import InputError

# Draws a number between two bounds.
Draw = Callable[[float, float], float]


def _with_mirror_images(*parts: Part) -> list[Part]:
    return [
        part._replace(centre=(part.centre[0], side * part.centre[1], part.centre[2]), yaw=side * part.yaw)
        for part in parts
        for side in (1, -1)
    ]


def _wheels(front: float, back: float, width: float, height: float, radius: float) -> list[Part]:
    """Two axles, each one cylinder through the body."""
    return [Part("cylinder", (x, 0, height), (radius, width, radius), albedo=0.5) for x in (front, back)]


def _animal(draw: Draw) -> list[Part]:
    length, girth, leg, neck = draw(0.4, 0.52), draw(0.17, 0.26), draw(0.24, 0.34), draw(0.15, 0.36)
    legs = [Part("ellipsoid", (x * length, 0.7 * girth, -leg), (0.08, 0.07, leg)) for x in (0.65, -0.65)]
    return [
        Part("ellipsoid", (0, 0, 0.05), (length, girth, girth)),
        Part("ellipsoid", (0.85 * length, 0, 0.1 + neck / 2), (0.11, 0.09, neck)),
        Part("ellipsoid", (length + 0.08, 0, 0.1 + neck), (draw(0.16, 0.23), 0.11, 0.12)),
        Part("ellipsoid", (-length - 0.08, 0, 0.1), (draw(0.12, 0.24), 0.04, 0.04)),
        *_with_mirror_images(*legs),
    ]


def _figure(draw: Draw) -> list[Part]:
    chest, head, arm, stride = draw(0.17, 0.25), draw(0.13, 0.17), draw(0.18, 0.28), draw(0.08, 0.16)
    return [
        Part("ellipsoid", (0, 0, 0.2), (draw(0.13, 0.19), chest, 0.36)),
        Part("ellipsoid", (0, 0, 0.52 + head), (head, head, head)),
        *_with_mirror_images(
            Part("ellipsoid", (0, stride, -0.38), (0.1, 0.09, draw(0.38, 0.48))),
            Part("ellipsoid", (0.08, chest + 0.08, 0.36), (0.07, arm, 0.07), yaw=draw(-60, 0)),
        ),
    ]


def _plane(draw: Draw) -> list[Part]:
    length, girth, span, sweep = draw(0.68, 0.84), draw(0.1, 0.16), draw(0.3, 0.42), draw(0, 35)
    wing_centre = (0.15 - span * np.sin(np.radians(sweep)), span * np.cos(np.radians(sweep)), 0)
    return [
        Part("ellipsoid", (0, 0, 0), (length, girth, girth)),
        Part("box", (0.14 - length, 0, 0.15), (0.08, 0.025, draw(0.12, 0.18))),
        Part("box", (0.14 - length, 0, 0.03), (0.07, draw(0.18, 0.28), 0.02)),
        *_with_mirror_images(Part("box", wing_centre, (draw(0.1, 0.17), span, 0.025), yaw=sweep)),
    ]


def _truck(draw: Draw) -> list[Part]:
    length, width, cab, load = draw(0.62, 0.76), draw(0.21, 0.28), draw(0.14, 0.2), draw(0.14, 0.3)
    return [
        Part("box", (0, 0, -0.2), (length, 0.9 * width, 0.05), albedo=0.7),
        Part("box", (length - cab, 0, 0.02), (cab, 0.9 * width, draw(0.16, 0.22))),
        Part("box", (-cab - 0.04, 0, load - 0.15), (length - cab - 0.04, width, load)),
        *_wheels(length - cab, 0.25 - length, width + 0.03, -0.27, draw(0.11, 0.15)),
    ]


def _car(draw: Draw) -> list[Part]:
    length, width, height = draw(0.6, 0.76), draw(0.23, 0.3), draw(0.08, 0.12)
    cabin = (draw(0.3, 0.44), 0.92 * width, draw(0.17, 0.25))
    return [
        Part("box", (0, 0, -0.08), (length, width, height)),
        Part("ellipsoid", (draw(-0.2, 0), 0, height - 0.06), cabin, albedo=0.85),
        *_wheels(0.6 * length, -0.6 * length, width + 0.03, -0.17, draw(0.11, 0.15)),
    ]


_BUILDERS = {"animal": _animal, "figure": _figure, "plane": _plane, "truck": _truck, "car": _car}
CLASS_NAMES = tuple(_BUILDERS)


def make_toy(class_name: str, rng: np.random.Generator) -> list[Part]:
    """Builds a toy with its own proportions, size, shade, heading and place on the turntable."""
    if class_name not in _BUILDERS:
        raise InputError(f"There is no toy called {class_name!r}. Choose from {', '.join(CLASS_NAMES)}.")
    parts = _BUILDERS[class_name](rng.uniform)
    heading, albedo = rng.uniform(0, 360), rng.uniform(0.75, 1)
    scale = rng.uniform(0.85, 1.12)
    shift = rng.uniform(-0.14, 0.14, size=3)
    cos, sin = np.cos(np.radians(heading)), np.sin(np.radians(heading))

    def placed(part: Part) -> Part:
        x, y, z = scale * np.array(part.centre) + shift
        centre = (cos * x - sin * y, sin * x + cos * y, z)
        radii = (scale * part.radii[0], scale * part.radii[1], scale * part.radii[2])
        return Part(part.solid, centre, radii, part.yaw + heading, part.albedo * albedo)

    return [placed(part) for part in parts]
