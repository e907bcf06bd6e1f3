"""Which particles to keep, and how many.

A resampler is given weights that sum to one and a uniform number for each ancestor that it must choose.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fusiond.config.filter import RESAMPLERS, ParticleConfig
from fusiond.filters.particle.draws import combine, fill_uniform
from fusiond.jit import Table, kernel
from fusiond.models.foreign import call_with_arrays

SYSTEMATIC, STRATIFIED, RESIDUAL, MULTINOMIAL, PLUGIN = range(5)  # in the order of RESAMPLERS


class Resampler(NamedTuple):
    kind: int
    address: int  # of a plugin's compiled function


class Kld(NamedTuple):
    min_count: int
    error: float
    quantile: float  # of the standard normal, at the confidence asked for
    per_metre: float  # bins
    per_speed: float


def build_resampler(name: str) -> Resampler:
    if name in RESAMPLERS:
        return Resampler(RESAMPLERS.index(name), 0)
    from fusiond.models.plugins import resampler_address

    return Resampler(PLUGIN, resampler_address("filter.particle.resampler", name))


def build_kld(config: ParticleConfig) -> Kld:
    kld = config.kld
    if kld is None:
        return Kld(config.count, 1.0, 0.0, 1.0, 1.0)
    quantile = NormalDist().inv_cdf(kld.confidence)
    return Kld(kld.min_count, float(kld.error), quantile, 1 / kld.position_bin, 1 / kld.velocity_bin)


@kernel
def choose(resampler: Resampler, generator: Table, weights: Table, uniforms: Table, ancestors: Table) -> None:
    """Fills `ancestors`. `uniforms` is scratch of the same length."""
    fill_uniform(generator, uniforms[:1] if resampler.kind == SYSTEMATIC else uniforms)
    if resampler.kind == PLUGIN:
        call_with_arrays(resampler.address, (weights, uniforms, ancestors))
    elif resampler.kind <= STRATIFIED:
        _one_per_stratum(weights, uniforms, ancestors, resampler.kind == STRATIFIED)
    else:
        _independent(weights, uniforms, ancestors, resampler.kind == RESIDUAL)


@kernel
def _one_per_stratum(weights: Table, uniforms: Table, ancestors: Table, own_offsets: bool) -> None:
    """Marks where each particle's run of copies begins, then fills the runs, with no branch to mispredict."""
    size = len(ancestors)
    for n in range(size):
        ancestors[n] = 0
    reached, first = 0.0, 0
    for n in range(len(weights)):
        if first >= size:
            break
        ancestors[first] = n if weights[n] > 0.0 else ancestors[first]
        reached += weights[n] * size
        stratum = min(int(reached), size - 1)
        first = stratum + (uniforms[stratum * own_offsets] < reached - stratum)
    latest = 0
    for n in range(size):
        latest = max(latest, ancestors[n])
        ancestors[n] = latest


@kernel
def _independent(weights: Table, uniforms: Table, ancestors: Table, whole_copies_first: bool) -> None:
    """Multinomial draws: of every ancestor, or of those left when each particle has had its whole copies."""
    size, done, scale = len(ancestors), 0, len(ancestors) * whole_copies_first
    for n in range(len(weights)):
        for _ in range(min(int(weights[n] * scale), size - done)):
            ancestors[done] = n
            done += 1
    n, reached, log_above = -1, 0.0, 0.0
    for place in range(done, size):
        # The least of the uniform numbers still to come, so that one pass over the weights serves them all.
        log_above += math.log(1.0 - uniforms[place]) / (size - place)
        point = (1.0 - math.exp(log_above)) * (size - done)
        while reached <= point and n < len(weights) - 1:
            n += 1
            reached += weights[n] * size - int(weights[n] * scale)
        ancestors[place] = n


@kernel
def needed_count(kld: Kld, cloud: Table, ancestors: Table, seen: Table) -> int:
    """Fox's (2003) bound for the bins that these particles occupy. `seen` is scratch, two slots each."""
    slots = 2 * len(ancestors)
    for slot in range(slots):
        seen[slot] = 0
    bins = 0
    for n in ancestors:
        key = np.uint64(0)
        for axis in range(4):
            key = combine(key, np.floor(cloud[axis, n] * (kld.per_metre if axis < 2 else kld.per_speed)))
        slot = int(np.int64(key >> np.uint64(33))) * slots >> 31
        while seen[slot] and seen[slot] != key:
            slot = slot + 1 if slot + 1 < slots else 0
        bins += seen[slot] != key
        seen[slot] = key
    freedom = max(bins - 1, 1)
    a = 2.0 / (9.0 * freedom)
    bound = freedom / (2.0 * kld.error) * (1.0 - a + math.sqrt(a) * kld.quantile) ** 3
    return int(min(max(math.ceil(bound), kld.min_count), cloud.shape[1]))
