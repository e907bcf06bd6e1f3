"""The operations through which the tracker drives any filter.

A filter is a NamedTuple of its settings and scratch arrays; its class picks the implementation at compile
time, so only the filter in use is compiled. Each track has a record that begins with ESTIMATE_FIELDS, a
Gaussian over (px, py, vx, vy) that every operation leaves up to date and that the tracker gates on and
publishes, and a row of floats, `state`, that is the filter's own. All that must survive a rewind lives
in those two.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba.extending import overload

from fusiond.jit import KERNEL_OPTIONS, Function, Record, Table, inline
from fusiond.messages import MAX_TRACKS
from fusiond.models.algebra import Matrix, Vector, symmetric
from fusiond.models.measurement import Measurement
from fusiond.models.motion import AccelerationNoise

ESTIMATE_FIELDS = [
    *((name, "f8") for name in ("px", "py", "vx", "vy")),
    *((f"p{i}{j}", "f8") for i in range(4) for j in range(i, 4)),
    ("serial", "i8"),  # the same for a track each time history is replayed, so fit to seed random numbers
    ("hits", "i8"),  # sweeps that have seen it
    ("agility", "f8"),  # multiplies the variance of its random acceleration
]


class Estimator(NamedTuple):
    """A filter, and what the tracker must know to make room for it."""

    filter: Any
    coasting_noise: AccelerationNoise  # carries a published estimate from its own time to the picture's
    state_size: int = 0
    published: tuple[tuple[str, int | slice], ...] = ()  # further track fields, and where in `state` they are
    max_tracks: int = MAX_TRACKS


def start(filter: Any, track: Record, state: Table) -> None:
    """Sets `state` from the track's Gaussian: at birth, and when the tracker has replaced that Gaussian."""
    raise NotImplementedError("only for compiled code")


def predict(filter: Any, track: Record, state: Table, dt: float) -> None:
    """Moves the estimate dt > 0 seconds on."""
    raise NotImplementedError("only for compiled code")


def update(
    filter: Any, track: Record, state: Table, look: Record, z: Measurement, noise: Measurement, weight: float
) -> None:
    """Fuses z, whose columns have the variances `noise` and which is this object's with probability `weight`.

    The result is the mixture of the updated estimate, by `weight`, and the estimate as it was.
    """
    raise NotImplementedError("only for compiled code")


def translate(filter: Any, state: Table, dx: float, dy: float) -> None:
    """Moves the positions in `state`, as the tracker moves those of the track's Gaussian."""
    raise NotImplementedError("only for compiled code")


def weighs_outliers(filter: Any) -> bool:
    """Whether the filter's own noise has heavy tails, so that the tracker must not discount outliers too.

    Such a filter has a field `dof` above zero.
    """
    raise NotImplementedError("only for compiled code")


def _choose_weighs_outliers(filter: Any) -> Callable[[Any], bool]:
    return (lambda filter: filter.dof > 0.0) if "dof" in filter.fields else (lambda filter: False)


overload(weighs_outliers, jit_options={**KERNEL_OPTIONS, "forceinline": True}, strict=False)(
    _choose_weighs_outliers
)


def implements(
    operation: Callable[..., None], filter_class: type, forceinline: bool = False
) -> Callable[[Function], Function]:
    """Makes the decorated function `operation` for filters of one class."""

    def register(function: Function) -> Function:
        def choose(*types: Any) -> Function | None:
            return function if getattr(types[0], "instance_class", None) is filter_class else None

        overload(operation, jit_options={**KERNEL_OPTIONS, "forceinline": forceinline}, strict=False)(choose)
        return function

    return register


@inline
def read_gaussian(track: Record) -> tuple[Vector, Matrix]:
    k = track
    upper = k.p00, k.p01, k.p02, k.p03, k.p11, k.p12, k.p13, k.p22, k.p23, k.p33
    return (k.px, k.py, k.vx, k.vy), symmetric(upper)


@inline
def write_gaussian(track: Record, x: Vector, P: Matrix) -> None:
    track.px, track.py, track.vx, track.vy = x
    track.p00, track.p01, track.p02, track.p03 = P[0]
    track.p11, track.p12, track.p13 = P[1][1], P[1][2], P[1][3]
    track.p22, track.p23, track.p33 = P[2][2], P[2][3], P[3][3]
