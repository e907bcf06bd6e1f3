"""Random numbers from a generator whose whole state is one word, held in a one-element array."""

import math

import numpy as np

from fusiond.jit import Table, inline, kernel

# SplitMix64 (Steele, Lea and Flood, 2014)
_STEP, _FIRST, _SECOND = (
    np.uint64(0x9E3779B97F4A7C15),
    np.uint64(0xBF58476D1CE4E5B9),
    np.uint64(0x94D049BB133111EB),
)

# The ziggurat (Marsaglia and Tsang, 2000) covers exp(-x^2 / 2) with 256 layers of this area.
_TAIL, _AREA = 3.6541528853610088, 0.004928673233974655


def _layer_edges() -> Table:
    edges = [_AREA / math.exp(-0.5 * _TAIL**2), _TAIL]
    while len(edges) < 256:
        edges.append(math.sqrt(-2.0 * math.log(_AREA / edges[-1] + math.exp(-0.5 * edges[-1] ** 2))))
    return np.array([*edges, 0.0])


_EDGES = _layer_edges()
_HEIGHTS = np.exp(-0.5 * _EDGES**2)


@inline
def scramble(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * _FIRST
    word = (word ^ (word >> np.uint64(27))) * _SECOND
    return word ^ (word >> np.uint64(31))


@inline
def combine(word: np.uint64, number: float) -> np.uint64:
    """A hash of a hash and a whole number."""
    return scramble(word + np.uint64(np.int64(number)) + _STEP)


@inline
def _unit(word: np.uint64) -> float:
    return float(np.int64(scramble(word) >> np.uint64(11))) * 2.0**-53


@inline
def uniform(generator: Table) -> float:
    """A number from 0 up to but excluding 1."""
    generator[0] += _STEP
    return _unit(generator[0])


@kernel
def fill_uniform(generator: Table, out: Table) -> None:
    word = generator[0]
    for n in range(len(out)):
        word += _STEP
        out[n] = _unit(word)
    generator[0] = word


@inline
def _point_in_layer(word: np.uint64) -> tuple[float, int]:
    bits = scramble(word)
    layer = int(np.int64(bits)) & 255
    return float(np.int64(bits) >> 11) * 2.0**-52 * _EDGES[layer], layer


@kernel
def _past_the_edge(generator: Table, x: float, layer: int) -> float:
    """Finishes the one draw in seventy that falls where a layer sticks out of the bell."""
    while abs(x) >= _EDGES[layer + 1]:
        if layer == 0:
            beyond = -math.log(1.0 - uniform(generator)) / _TAIL
            if -2.0 * math.log(1.0 - uniform(generator)) > beyond * beyond:
                return math.copysign(_TAIL + beyond, x)
            continue
        height = _HEIGHTS[layer] + uniform(generator) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
        if height < math.exp(-0.5 * x * x):
            break
        generator[0] += _STEP
        x, layer = _point_in_layer(generator[0])
    return x


@kernel
def fill_normal(generator: Table, out: Table) -> None:
    word = generator[0]
    for n in range(len(out)):
        word += _STEP
        x, layer = _point_in_layer(word)
        if abs(x) >= _EDGES[layer + 1]:
            generator[0] = word
            x = _past_the_edge(generator, x, layer)
            word = generator[0]
        out[n] = x
    generator[0] = word
