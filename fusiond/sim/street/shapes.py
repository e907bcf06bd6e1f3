"""What each kind of thing is made of."""

from typing import NamedTuple

SQUARE, ROUNDED, ROUND = 1.42, 1.3, 1.0


class Part(NamedTuple):
    """A solid, in fractions of its body's box: x and y from the centre, heights from the ground."""

    x: float = 0.0
    y: float = 0.0
    length: float = 1.0
    width: float = 1.0
    bottom: float = 0.0
    top: float = 1.0
    squareness: float = SQUARE
    opacity: float = 1.0
    swing: float = 0.0  # a limb's speed about the body, as a signed share of the body's own
    wheel: bool = False


class Shape(NamedTuple):
    size: tuple[float, float, float]  # the usual length, width and height, m
    parts: tuple[Part, ...]
    radar_points: float = 0.0  # a scan's mean at 20 m, if nothing is in the way


def _wheels(axles: tuple[float, ...], length: float, top: float) -> tuple[Part, ...]:
    return tuple(Part(x, y, length, 0.12, 0, top, wheel=True) for x in axles for y in (-0.44, 0.44))


def _limbs(
    y: float, length: float, width: float, bottom: float, top: float, swing: float
) -> tuple[Part, ...]:
    return tuple(Part(0, side * y, length, width, bottom, top, ROUND, swing=side * swing) for side in (-1, 1))


SHAPES = {
    "car": Shape(
        (4.4, 1.8, 1.5),
        (
            Part(bottom=0.15, top=0.62, squareness=ROUNDED),
            Part(-0.08, 0, 0.55, 0.88, 0.62, 0.95, ROUNDED, opacity=0.5),
            Part(-0.08, 0, 0.45, 0.82, 0.95, 1.0, ROUNDED),
            *_wheels((-0.3, 0.31), 0.14, 0.42),
        ),
        7,
    ),
    "van": Shape(
        (5.4, 2.0, 2.2),
        (
            Part(bottom=0.12, top=0.52, squareness=ROUNDED),
            Part(-0.09, 0, 0.82, 0.96, 0.52, 1.0),
            *_wheels((-0.29, 0.32), 0.13, 0.32),
        ),
        9,
    ),
    "truck": Shape(
        (10.0, 2.5, 3.5),
        (
            Part(0.4, 0, 0.2, 0.96, 0.12, 0.85),
            Part(-0.12, 0, 0.76, 1.0, 0.32, 1.0),
            Part(0, 0, 0.96, 0.4, 0.16, 0.32),
            *_wheels((-0.33, -0.2, 0.37), 0.1, 0.29),
        ),
        16,
    ),
    "cyclist": Shape(
        (1.8, 0.6, 1.75),
        (
            *(Part(x, 0, 0.38, 0.08, 0, 0.39, opacity=0.4, wheel=True) for x in (-0.31, 0.31)),
            Part(-0.03, 0, 0.2, 0.6, 0.15, 0.55, ROUND),
            Part(0, 0, 0.3, 0.9, 0.55, 0.87, ROUND),
            Part(0.08, 0, 0.12, 0.3, 0.87, 1.0, ROUND),
        ),
        4,
    ),
    "pedestrian": Shape(
        (0.6, 0.6, 1.72),
        (
            Part(0, 0, 0.45, 0.7, 0.48, 0.86, ROUND),
            Part(0, 0, 0.33, 0.28, 0.86, 1.0, ROUND),
            *_limbs(0.18, 0.24, 0.24, 0.0, 0.48, 1.0),
            *_limbs(0.42, 0.16, 0.16, 0.45, 0.8, -0.6),
        ),
        3,
    ),
    "pole": Shape((0.18, 0.18, 6.0), (Part(bottom=-0.05, squareness=ROUND),), 1),
    "tree": Shape(
        (3.5, 3.5, 7.5),
        (Part(0, 0, 0.1, 0.1, -0.05, 0.6, ROUND), Part(bottom=0.55, squareness=ROUND, opacity=0.5)),
        1,
    ),
    "hedge": Shape((5.0, 1.0, 1.2), (Part(bottom=-0.2, squareness=ROUNDED, opacity=0.8),), 1),
    "wall": Shape((24.0, 8.0, 9.0), (Part(bottom=-0.3),)),
}
ROAD_USERS = ("car", "van", "truck", "cyclist", "pedestrian")
