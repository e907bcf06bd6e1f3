"""Who and what is in the street, and the path that each follows. Places are complex numbers, x + iy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fusiond.sim.street.geometry import KERB_Y, STREET_LENGTH
from fusiond.sim.street.shapes import SHAPES

LANE_Y, CYCLE_LANE_Y, PARKING_Y, WALL_Y = 1.7, 4.2, 6.0, 11.5  # m either side of the road's middle
FOOTPATHS_Y = (8.5, 9.3, 10.1, 10.9)
CROSSING_X, CROSSING_CLEARANCE = 12.0, 4.0  # m; nothing waits or parks nearer to its middle
VEHICLE_SHARES = {"car": 0.7, "van": 0.15, "truck": 0.15}

# How a body's progress along its path follows from the time.
STILL, WITH_TRAFFIC, WALKING, CROSSING = range(4)


class Placement(NamedTuple):
    kind: str
    size: tuple[float, ...]
    start: complex
    schedule: int = STILL
    travel: complex = 1  # its displacement in one unit of progress; it faces that way
    sway: complex = 0  # how far it drifts along and across its path, m


def lay_out(random: np.random.Generator, traffic: float) -> list[Placement]:
    """The first is the car that a moving platform rides on. `traffic` scales the number of all that move."""
    first_in_line = CROSSING_X - CROSSING_CLEARANCE - 3
    own = Placement(
        "car", SHAPES["car"].size, first_in_line - 1j * LANE_Y, WITH_TRAFFIC, STREET_LENGTH, sway=0.4j
    )
    fixtures = [placement for side in (-1, 1) for placement in _fixtures(random, side)]
    movers = [placement for side in (-1, 1) if traffic for placement in _movers(random, side, traffic)]
    return [own, *fixtures, *movers]


def _sized(random: np.random.Generator, kind: str) -> tuple[float, ...]:
    return tuple(SHAPES[kind].size * (1 + random.uniform(-1, 1, 3) * (0.12, 0.05, 0.08)))


def _row(
    random: np.random.Generator,
    shares: dict[str, float],
    gap: tuple[float, float],
    span: tuple[float, float] = (
        CROSSING_X + CROSSING_CLEARANCE,
        CROSSING_X - CROSSING_CLEARANCE + STREET_LENGTH,
    ),
) -> Iterator[tuple[str, tuple[float, ...], float]]:
    """Kinds, sizes and the x of their centres, one behind another. `gap` is the least and the mean extra."""
    x, end = span
    while True:
        kind = str(random.choice(list(shares), p=list(shares.values())))
        size = _sized(random, kind)
        x += gap[0] / 2 + random.exponential(gap[1])
        if x + size[0] + gap[0] / 2 > end:
            return
        yield kind, size, x + size[0] / 2
        x += size[0] + gap[0] / 2


def _fixtures(random: np.random.Generator, side: int) -> Iterator[Placement]:
    for kind, size, x in _row(random, {"car": 0.85, "van": 0.15}, (0.8, 9.0)):
        facing = -side * np.exp(1j * random.normal(0, 0.025))
        yield Placement(kind, size, complex(x, side * PARKING_Y), travel=facing)
    for kind, size, x in _row(random, {"pole": 0.65, "tree": 0.35}, (12.0, 8.0)):
        yield Placement(kind, size, complex(x, side * (KERB_Y + 0.6)))
    for kind, size, x in _row(random, {"wall": 0.7, "hedge": 0.3}, (0.0, 2.5), (0, STREET_LENGTH)):
        yield Placement(kind, size, complex(x, side * (WALL_Y + size[1] / 2)))


def _movers(random: np.random.Generator, side: int, traffic: float) -> Iterator[Placement]:
    # Traffic keeps right. Each green light takes it a whole number of rows on, so the crossing stays clear.
    beyond, before = CROSSING_X + CROSSING_CLEARANCE, CROSSING_X - CROSSING_CLEARANCE
    span = (beyond, before + STREET_LENGTH - 8)  # short of the platform's place
    for kind, size, x in _row(random, VEHICLE_SHARES, (9.0, 18.0 / traffic), span):
        sway = complex(random.uniform(-3, 3), random.uniform(-0.3, 0.3))
        yield Placement(kind, size, complex(x, side * LANE_Y), WITH_TRAFFIC, -side * STREET_LENGTH, sway)
    half = STREET_LENGTH / 2
    for offset in (0, half):
        span = (beyond + offset, before + offset + half)
        for kind, size, x in _row(random, {"cyclist": 1}, (7.0, 40.0 / traffic), span):
            sway = complex(random.uniform(-3, 3), random.uniform(-0.2, 0.2))
            yield Placement(kind, size, complex(x, side * CYCLE_LANE_Y), WITH_TRAFFIC, -side * half, sway)
    for y in FOOTPATHS_Y:
        speed = random.choice([-1, 1]) * random.uniform(1.0, 1.7)
        for kind, size, x in _row(random, {"pedestrian": 1}, (4.0, 55.0 / traffic), (0, STREET_LENGTH)):
            sway = complex(random.uniform(-1.5, 1.5), random.uniform(-0.1, 0.1))
            yield Placement(kind, size, complex(x, side * y), WALKING, speed, sway)
    for place in range(random.integers(1, 3)):
        start = complex(CROSSING_X + side * (0.6 + 1.1 * place), side * (KERB_Y + 0.5))
        yield Placement("pedestrian", _sized(random, "pedestrian"), start, CROSSING, -2j * start.imag)
