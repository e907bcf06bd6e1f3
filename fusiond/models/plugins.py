"""Compiles a user's functions behind the C signatures that `foreign` calls. Each compiles once a process."""

import importlib
import math
import runpy
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.np.unsafe.ndarray import to_fixed_tuple

from fusiond.config import ConfigError
from fusiond.models.algebra import wrap

DIFFERENCE_STEP = 1e-5  # m and m/s, near the sensor

_NUMBERS = types.CPointer(types.float64)
_TRIAL_STATES = tuple(
    (scale * x, scale * y, 3.0, 1.0, 0.1, 0.1)
    for scale in (1000.0, 100.0, 1.0, 10.0)
    for x, y in ((-1.0, -0.5), (0.5, -1.0), (-0.5, 1.0), (1.0, 0.1))
)
_kept: list[Any] = []  # machine code lives only as long as its Python object


def _load(key: str, reference: str, signature: Any, expected: str) -> Any:
    source, name = reference.rsplit(":", 1)
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{key}: cannot load {source}: {type(error).__name__}: {error}") from None
    if name not in names:
        raise ConfigError(f"{key}: {source} has no function {name}")
    function = getattr(names[name], "py_func", names[name])
    try:
        return numba.njit(signature, error_model="numpy", boundscheck=True)(function)
    except Exception as error:
        lines = [line for line in str(error).splitlines() if line and not line.startswith("Failed in")]
        cause = lines[0] if lines else type(error).__name__
        raise ConfigError(f"{key}: numba cannot compile {name} as {expected}: {cause}") from None


def _address(function: Any, *arguments: Any) -> int:
    _kept.append(numba.cfunc(types.void(*arguments), error_model="numpy")(function))
    return int(_kept[-1].address)


def _try_model(key: str, model: Any, size: int, *more: float) -> None:
    """Refuses a model that fails everywhere it is tried. Later failures cost only their own step."""
    for state in _TRIAL_STATES:
        try:
            outcome = model(state[:size], *more)
        except Exception as error:
            outcome = error
        if isinstance(outcome, tuple) and math.isfinite(sum(outcome)):
            return
    raise ConfigError(f"{key}: it fails on every state tried; on {state[:size]} with {outcome!r}")


def _floats(count: int) -> Any:
    return types.UniTuple(types.float64, count)


@cache
def motion_address(key: str, reference: str, size: int) -> int:
    """The function reads six states and dt, and overwrites the states unless the user's code fails."""
    signature = _floats(size)(_floats(size), types.float64)
    move = _load(key, reference, signature, f"f(state, dt) returning a tuple of {size} numbers")
    _try_model(key, move, size, 0.1)

    def call(buffer: Any) -> None:
        try:
            moved = move(to_fixed_tuple(numba.carray(buffer, size), size), buffer[6])
        except Exception:
            return
        if math.isfinite(sum(moved)):
            for n in range(size):
                buffer[n] = moved[n]

    return _address(call, _NUMBERS)


@cache
def measurement_addresses(key: str, reference: str, size: int, angles: int) -> tuple[int, int]:
    """h and its Jacobian. Both read the state relative to the sensor, then the cosine and sine of its yaw."""
    signature = _floats(size)(_floats(4))
    measure = _load(
        key, reference, signature, f"f(state) returning a tuple of {size}, one for each key of std"
    )
    _try_model(key, measure, 4)
    failed = (math.nan,) * size

    def in_sensor_frame(x: Any, c: float, s: float) -> Any:
        try:
            z = measure((c * x[0] + s * x[1], c * x[1] - s * x[0], c * x[2] + s * x[3], c * x[3] - s * x[2]))
        except Exception:
            return failed
        return z if math.isfinite(sum(z)) else failed

    h = numba.njit(in_sensor_frame)

    def expect(buffer: Any) -> None:
        z = h((buffer[0], buffer[1], buffer[2], buffer[3]), buffer[4], buffer[5])
        for n in range(3):
            buffer[n] = z[n] if n < size else 0.0

    def linearise(buffer: Any) -> None:
        px, py, vx, vy, c, s = buffer[0], buffer[1], buffer[2], buffer[3], buffer[4], buffer[5]
        step = DIFFERENCE_STEP * (1.0 + 0.01 * math.hypot(px, py))
        for axis in range(4):
            a, b, d, e = step * (axis == 0), step * (axis == 1), step * (axis == 2), step * (axis == 3)
            above, below = (
                h((px + a, py + b, vx + d, vy + e), c, s),
                h((px - a, py - b, vx - d, vy - e), c, s),
            )
            for n in range(3):
                change = above[n] - below[n] if n < size else 0.0
                buffer[4 * n + axis] = (wrap(change) if angles >> n & 1 else change) / (2.0 * step)

    return _address(expect, _NUMBERS), _address(linearise, _NUMBERS)


@cache
def resampler_address(key: str, reference: str) -> int:
    """The function takes weights, uniforms and ancestors, and leaves every ancestor a valid index."""
    given = types.Array(types.float64, 1, "C", readonly=True)
    signature = types.void(given, types.float64[::1], types.int64[::1])
    resample = _load(key, reference, signature, "f(weights, uniforms, ancestors) returning nothing")

    def call(weights: Any, count: int, uniforms: Any, draws: int, ancestors: Any, size: int) -> None:
        chosen = numba.carray(ancestors, size)
        chosen[:] = 0
        try:  # noqa: SIM105 (numba has no contextlib)
            resample(numba.carray(weights, count), numba.carray(uniforms, draws), chosen)
        except Exception:
            pass
        for n in range(size):
            chosen[n] = min(max(chosen[n], 0), count - 1)

    address = _address(
        call, _NUMBERS, types.intp, _NUMBERS, types.intp, types.CPointer(types.int64), types.intp
    )
    _try_resampler(key, resample)
    return address


def _try_resampler(key: str, resample: Any) -> None:
    """Refuses a resampler that fails, or picks what has no weight, on a small example."""
    weights = np.array([0.0, 0.25, 0.0, 0.75, 0.0])
    for size in (3, 8):
        ancestors = np.full(size, -1)
        try:
            resample(weights, np.linspace(0.1, 0.9, size), ancestors)
        except Exception as error:
            raise ConfigError(f"{key}: on 5 weights and {size} ancestors it raised {error!r}") from None
        if not set(ancestors.tolist()) <= {1, 3}:
            raise ConfigError(
                f"{key}: for weights {weights.tolist()} it chose ancestors {ancestors.tolist()}"
            )
