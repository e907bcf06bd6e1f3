"""Maximum likelihood by Fisher scoring. Noise is fitted as its logarithm."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusiond.analysis.placement import Floats
from fusiond.analysis.tuning.likelihood import Likelihood
from fusiond.analysis.tuning.settings import Key, replaced, value_of
from fusiond.config import Config

MAX_ITERATIONS = 20
CONVERGED = 0.3  # standard errors, of the largest step
MIN_GROUPS = 10


class Scale(NamedTuple):
    """How one kind of setting is searched."""

    probe: float  # for finite differences
    stride: float  # the longest step
    least: float | None = None  # given for those fitted as logarithms


_SCALES = {
    "x": Scale(1e-3, 1.0),
    "y": Scale(1e-3, 1.0),
    "yaw": Scale(1e-5, 0.05),
    "time_offset": Scale(1e-4, 0.05),
    # Objects that happened to move steadily must not leave a filter that can follow nothing else.
    "accel_density": Scale(1e-3, 1.4, 0.01),
    "accel_std": Scale(1e-3, 0.7, 0.2),
}
_NOISE = Scale(1e-3, 0.7, 1e-5)
_MANOEUVRE_NOISE = Scale(1e-3, 1.4, 1e-5)  # either part may vanish beside the other
MAX_NOISE = 1e4


class Fit(NamedTuple):
    config: Config
    errors: dict[Key, float]  # standard errors; for noise, relative ones


def scale_of(key: Key) -> Scale:
    return _NOISE if key[-2] == "std" and len(key) == 4 else _SCALES[key[-1]]


def fit(likelihood: Likelihood, config: Config, keys: Sequence[Key]) -> Fit:
    """The likeliest values of these settings, starting from `config`."""
    scales = [
        _MANOEUVRE_NOISE if likelihood.manoeuvres and key[0] == "filter" else scale_of(key) for key in keys
    ]
    strides = np.array([scale.stride for scale in scales])
    for _ in range(MAX_ITERATIONS):
        information, slopes = _information(likelihood, config, dict(zip(keys, scales, strict=True)))
        # The slight ridge keeps a setting that the data says nothing of where it is, with a huge error.
        information += np.diag((30 * strides) ** -2.0)
        slope = slopes.sum(axis=1)
        stuck = [value_of(config, key) == scale.least for key, scale in zip(keys, scales, strict=True)]
        free = ~(np.array(stuck, bool) & (slope > 0))
        damped, step = information + np.diag(strides**-2.0), np.zeros(len(keys))
        step[free] = -np.linalg.solve(damped[np.ix_(free, free)], slope[free])
        covariance = np.linalg.inv(information)
        for key, scale, change in zip(keys, scales, step.clip(-strides, strides).tolist(), strict=True):
            config = _shifted(config, key, scale.least, change)
        if step @ information @ step < CONVERGED**2 * len(keys):
            break
    variances, groups = covariance.diagonal(), likelihood.groups
    if groups.max(initial=0) >= MIN_GROUPS:
        # Real errors are neither Gaussian nor independent. How the objects disagree shows by how much.
        pulls = covariance @ np.array([np.bincount(groups, row - row.mean()) for row in slopes]).reshape(
            len(keys), -1
        )
        variances = np.maximum(variances, (pulls**2).sum(axis=1))
    return Fit(config, dict(zip(keys, np.sqrt(variances).tolist(), strict=True)))


def _information(likelihood: Likelihood, config: Config, keys: dict[Key, Scale]) -> tuple[Floats, Floats]:
    """Fisher's information, and each detection's share in the slope of the negative log-likelihood."""
    y, precision = likelihood.innovations(config, True)
    counted, root = precision > 0, np.sqrt(precision)
    # How each setting moves each innovation, in deviations, and the logarithm of its variance.
    moves, widenings = np.zeros((2, len(keys), len(y)))
    for n, (key, (probe, _, least)) in enumerate(keys.items()):
        other_y, other_precision = likelihood.innovations(_shifted(config, key, least, probe, False), False)
        moves[n] = (other_y - y) * root / probe
        np.divide(precision - other_precision, precision * probe, out=widenings[n], where=counted)
    surprise = y * root
    slopes = moves * surprise + widenings * ((1 - surprise**2) / 2)
    information = np.einsum("in,jn->ij", moves, moves) + np.einsum("in,jn->ij", widenings, widenings) / 2
    return information, slopes[:, 0::3] + slopes[:, 1::3] + slopes[:, 2::3]


def _shifted(config: Config, key: Key, least: float | None, change: float, bounded: bool = True) -> Config:
    value = value_of(config, key)
    if least is None:
        return replaced(config, key, value + change)
    value *= math.exp(change)
    return replaced(config, key, min(max(value, least), MAX_NOISE) if bounded else value)
