"""What can be learnt of one sensor from its own detections, before it is trusted to agree with another."""

import math
from collections.abc import Callable

import numpy as np

from fusiond.analysis.placement import FULL_TURN
from fusiond.analysis.tuning.chains import Chains, find_chains, range_rate_misses, range_rates
from fusiond.analysis.tuning.fitting import fit
from fusiond.analysis.tuning.likelihood import Likelihood
from fusiond.analysis.tuning.sample import Sample
from fusiond.analysis.tuning.settings import Key, noise_keys, process_noise_key, replaced, value_of
from fusiond.config import Config
from fusiond.config.sensors import Radar

SURVEY_DETECTIONS = 12_000
MIN_HITS = 20
MAX_ROUNDS = 5
SETTLED = 1.4  # the factor by which noise may still change in the last round
USABLE_ERROR = 0.5  # relative
MAX_BEARING_NOISE = 0.1  # rad, to start from: more is usually a figure in degrees
WIDENINGS = (1.0, 4.0, 16.0)
GOOD_SHARE = 0.3  # of the detections in chains, at which no wider noise is tried
DECISIVE = 5.0  # standard errors


def survey(sample: Sample, name: str) -> Chains | None:
    """The sensor's chains under a configuration with its noise, bearing unit and Doppler sign put right.

    None if its detections form no tracks.
    """
    stream, config = sample.streams[name].first(SURVEY_DETECTIONS), sample.config
    if isinstance(sensor := config.sensors[name], Radar):
        if np.mean(abs(stream.z[:, 1]) > FULL_TURN) > 0.02:
            config = replaced(config, ("sensors", name, "phi_unit"), "deg")
        config = replaced(config, ("sensors", name, "std", "phi"), min(sensor.std.phi, MAX_BEARING_NOISE))
    chains = _first_chains(sample.only({name: stream.without_range_rate()})._replace(config=config), name)
    if chains.size < MIN_HITS:
        return None
    config = _refitted(chains)
    if stream.has_range_rate:
        config = _with_range_rate(
            chains._replace(sample=sample.only({name: stream})._replace(config=config)), name
        )
    chains = settle(sample.only({name: stream})._replace(config=config), _refitted)
    return chains if chains.size >= MIN_HITS else None


def settle(sample: Sample, refit: Callable[[Chains], Config]) -> Chains:
    """Finds chains and fits them by turns, since wrong noise picks the wrong detections."""
    for _ in range(MAX_ROUNDS):
        chains = find_chains(sample)
        if chains.size < MIN_HITS:
            break
        before, sample = sample.config, sample._replace(config=refit(chains))
        changes = [value_of(sample.config, key) / value_of(before, key) for key in sensor_noise_keys(sample)]
        if min(changes) > 1 / SETTLED and max(changes) < SETTLED:
            break
    return chains._replace(sample=sample)


def sensor_noise_keys(sample: Sample) -> list[Key]:
    """Those of the columns that the sample has."""
    streams = sample.streams.items()
    return [key for name, s in streams for key in noise_keys(sample.config, name)[: 2 + s.has_range_rate]]


def is_mirrored(chains: Chains, name: str) -> bool:
    """Whether objects move more smoothly with the sensor's mirroring reversed, as a turn can show."""
    config, key = chains.sample.config, ("sensors", name, "mirrored")
    if not config.pose_source:
        return False
    other = find_chains(chains.sample._replace(config=replaced(config, key, not value_of(config, key))))
    if other.size < 0.9 * chains.size:
        return False
    # Each side is judged on the other's chains too, which were picked to suit the other.
    gains = []
    for found in (chains, other):
        likelihood = Likelihood(found)
        gain = np.bincount(
            likelihood.groups, likelihood.costs(config) - likelihood.costs(other.sample.config)
        )
        gains.append(gain.sum() / math.sqrt(gain @ gain + 1.0))
    return bool(min(gains) > DECISIVE / 2 and max(gains) > DECISIVE * 0.8)


def _first_chains(sample: Sample, name: str) -> Chains:
    """Noise that is far too small breaks every track, so wider noise gets its turn."""
    best = None
    for factor in WIDENINGS:
        config = sample.config
        for key in noise_keys(config, name):
            config = replaced(config, key, value_of(config, key) * factor)
        chains = find_chains(sample._replace(config=config))
        if best and best.size >= MIN_HITS and chains.size < 1.5 * best.size:
            break
        best = chains
        if best.size > GOOD_SHARE * len(sample.streams[name].t):
            break
    assert best
    return best


def _refitted(chains: Chains) -> Config:
    config = chains.sample.config
    fitted = fit(Likelihood(chains), config, [*sensor_noise_keys(chains.sample), process_noise_key(config)])
    for key, error in fitted.errors.items():
        old, new = value_of(config, key), value_of(fitted.config, key)
        config = replaced(config, key, new if error < USABLE_ERROR else max(new, old))
    return config


def _with_range_rate(chains: Chains, name: str) -> Config:
    """Compares Doppler with how the ranges of tracks made without it change."""
    config, stream, hits = chains.sample.config, chains.sample.streams[name], chains.hits[name]
    sensor = config.detectors[name]
    t = stream.t[hits.detections] + sensor.time_offset
    placed, z = chains.sample.platform.at(t).carrying(sensor), stream.z[hits.detections]
    expected, given = range_rates(chains.trajectories, hits.rows, t, placed), np.isfinite(z[:, 2])
    if given.sum() < MIN_HITS:
        return config
    key = "sensors", name, "rho_dot_reversed"
    other = replaced(config, key, not value_of(config, key))
    misses, other_misses = (
        abs(range_rate_misses(z, it.detectors[name], placed, expected))[given] for it in (config, other)
    )
    if other_misses.clip(max=5.0).mean() < 0.6 * misses.clip(max=5.0).mean():
        config, misses = other, other_misses
    return replaced(config, ("sensors", name, "std", "rho_dot"), max(1.5 * float(np.median(misses)), 1e-3))
