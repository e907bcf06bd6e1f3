"""The particle filter's steps.

`predict` moves each particle to its centre f(x) and leaves the process noise owed, so that `update` can draw
that noise knowing the detection.
"""

import math
from typing import NamedTuple

import numpy as np

from fusiond.config.filter import PROPOSALS, FilterConfig
from fusiond.filters import interface, kalman
from fusiond.filters.gaussian import seed
from fusiond.filters.interface import Estimator, implements, read_gaussian, write_gaussian
from fusiond.filters.particle.cloud import (
    advance,
    centre,
    copy,
    draw_normals,
    exponentiate,
    fill,
    inner,
    moments,
    particle,
    reorder,
    scatter,
)
from fusiond.filters.particle.draws import combine, uniform
from fusiond.filters.particle.proposals import (
    BOOTSTRAP,
    UNSCENTED,
    Detection,
    log_likelihoods,
    log_mixture,
    steer,
)
from fusiond.filters.particle.resampling import (
    Kld,
    Resampler,
    build_kld,
    build_resampler,
    choose,
    needed_count,
)
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models import wide
from fusiond.models.algebra import Matrix, add_matrix, cholesky
from fusiond.models.manoeuvre import Motion, build_motion, motion_noise, turn_kept, widen
from fusiond.models.measurement import Measurement
from fusiond.models.motion import AccelerationNoise

GROWN_HITS = 3
MIN_EFFECTIVE = 8.0  # particles; fewer cannot describe four dimensions
MIN_PIVOT = 1e-6  # of a deviation; a cloud flatter than this in any direction has collapsed

# The layout of `state`. The cloud has a row for each state, then the log weights, then the weights.
COUNT, OWED, DRAWS, FURTHER, CLOUD = 0, 1, 2, 3, 5
# The rows of `Particles.rows`
GAINS, RATIOS, NEW_GAINS, SPARE = range(4)


class Particles(NamedTuple):
    motion: Motion
    proposal: int
    dof: float
    resampler: Resampler
    ess_threshold: float
    moves: int
    regularise: bool
    kld: Kld
    seed: int
    # Scratch
    generator: Table
    stored: Table
    columns: Table  # of a Cholesky factor
    clouds: Table  # normal draws, centres and candidates
    rows: Table
    ancestors: Table
    seen: Table


def build(config: FilterConfig, noise: AccelerationNoise) -> Estimator:
    motion, settings = build_motion(config, config.motion, noise), config.particle
    filter = Particles(
        motion,
        PROPOSALS.index(settings.proposal),
        float(settings.dof if settings.noise == "student_t" else 0),
        build_resampler(settings.resampler),
        float(math.inf if settings.resample == "always" else settings.ess_threshold),
        settings.moves,
        settings.regularise,
        build_kld(settings),
        settings.seed,
        generator=np.zeros(1, np.uint64),
        stored=np.zeros(wide.STORED_SIZE),
        columns=np.zeros((6, 6)),
        clouds=np.zeros((3, motion.size, settings.count)),
        rows=np.zeros((4, settings.count)),
        ancestors=np.zeros(settings.count, np.int64),
        seen=np.zeros(2 * settings.count, np.uint64),
    )
    published = tuple((name, FURTHER + n) for n, name in enumerate(config.further_states(config.motion)))
    return Estimator(
        filter, noise, CLOUD + (motion.size + 2) * settings.count, published, settings.max_tracks
    )


@inline
def _reseed(filter: Particles, track: Record, state: Table) -> None:
    """Seeds the generator from what a rewind restores, so that a replay draws the same numbers."""
    state[DRAWS] += 1.0
    word = combine(combine(np.uint64(filter.seed), track.serial), track.hits)
    filter.generator[0] = combine(word, state[DRAWS])


@inline
def _equalise(state: Table, cloud: Table, count: int) -> None:
    state[COUNT] = count
    fill(cloud[-2, :count], -math.log(count))
    fill(cloud[-1, :count], 1.0 / count)


@kernel
def _spread(filter: Particles, cloud: Table, count: int) -> None:
    """Adds noise with the covariance in `filter.stored`."""
    size = filter.motion.size
    wide.store_root(filter.stored, size, filter.columns)
    draw_normals(filter.generator, filter.clouds[0], size, count)
    scatter(cloud, size, count, filter.columns, filter.clouds[0])


@kernel
def _populate(filter: Particles, track: Record, state: Table, cloud: Table) -> None:
    """Draws a full cloud from the track's Gaussian."""
    size, count = filter.motion.size, cloud.shape[1]
    seed(filter.stored, filter.motion, track)
    for n in range(size):
        fill(cloud[n], filter.stored[n] if n < 4 else state[FURTHER + n - 4])
    _spread(filter, cloud, count)
    _equalise(state, cloud, count)
    state[OWED] = 0.0


@kernel
def _store_noise(motion: Motion, dt: float, agility: float, stored: Table) -> None:
    wide.store(stored, wide.ZERO, motion_noise(motion, dt, turn_kept(motion, dt), agility))


@kernel
def _propose(filter: Particles, cloud: Table, count: int, look: Record, detection: Detection) -> None:
    """Adds process noise to centres. Leaves log p(x | centre) / q(x | centre, z) in the row RATIOS."""
    normals, ratios = filter.clouds[0], filter.rows[RATIOS, :count]
    draw_normals(filter.generator, normals, filter.motion.size, count)
    if filter.proposal == BOOTSTRAP:
        fill(ratios, 0.0)
    else:
        unscented = filter.proposal == UNSCENTED
        steer(filter.generator, cloud, filter.columns, look, detection, unscented, normals, ratios)
    scatter(cloud, filter.motion.size, count, filter.columns, normals)


@kernel
def _log_gains(gains: Table, ratios: Table, totals: tuple[float, float], weight: float) -> None:
    """Turns log likelihoods into what is added to log weights, given the log totals with and without them."""
    for n in range(len(gains)):
        gains[n] = ratios[n] + log_mixture(gains[n] - totals[0], -totals[1], weight)


@kernel
def _reweight(
    filter: Particles, cloud: Table, count: int, look: Record, detection: Detection
) -> tuple[float, float]:
    """Weighs the particles by the detection, and returns the totals that `_log_gains` needs."""
    log_weights, weights = cloud[-2, :count], cloud[-1, :count]
    gains, ratios, both = filter.rows[GAINS, :count], filter.rows[RATIOS, :count], filter.rows[SPARE, :count]
    log_likelihoods(cloud, look, detection, gains)
    for n in range(count):
        both[n] = gains[n] + ratios[n]
    doubted = detection.weight < 1.0
    unseen = exponentiate(log_weights, ratios, weights) if doubted and filter.proposal != BOOTSTRAP else 0.0
    totals = exponentiate(log_weights, both, weights), unseen
    _log_gains(gains, ratios, totals, detection.weight)
    if doubted:
        exponentiate(log_weights, gains, weights)
    for n in range(count):
        log_weights[n] += gains[n]
    return totals


@kernel
def _resample(filter: Particles, state: Table, cloud: Table, count: int) -> None:
    """Replaces the cloud by an unweighted one. Leaves each new particle's origin in `filter.ancestors`."""
    weights, spare = cloud[-1, :count], filter.rows[SPARE]
    ancestors = filter.ancestors[:count]
    choose(filter.resampler, filter.generator, weights, spare[:count], ancestors)
    if filter.kld.min_count < cloud.shape[1]:
        ancestors = filter.ancestors[: needed_count(filter.kld, cloud, ancestors, filter.seen)]
        choose(filter.resampler, filter.generator, weights, spare[: len(ancestors)], ancestors)
    reorder(cloud[: filter.motion.size], ancestors, spare)
    _equalise(state, cloud, len(ancestors))


@kernel
def _move(
    filter: Particles,
    cloud: Table,
    ancestors: Table,
    look: Record,
    detection: Detection,
    totals: tuple[float, float],
) -> None:
    """Metropolis-Hastings steps that redraw each particle's newest process noise from the proposal.

    Accepting by the ratio of importance weights leaves the posterior as it is.
    """
    size, count = filter.motion.size, len(ancestors)
    centres, candidates = filter.clouds[1], filter.clouds[2]
    gains, new_gains = filter.rows[GAINS], filter.rows[NEW_GAINS, :count]
    reorder(centres, ancestors, filter.rows[SPARE])
    reorder(filter.rows[GAINS : GAINS + 1], ancestors, filter.rows[SPARE])
    for _ in range(filter.moves):
        copy(centres, candidates, size, count)
        _propose(filter, candidates, count, look, detection)
        log_likelihoods(candidates, look, detection, new_gains)
        _log_gains(new_gains, filter.rows[RATIOS], totals, detection.weight)
        for n in range(count):
            if uniform(filter.generator) < math.exp(new_gains[n] - gains[n]):
                gains[n] = new_gains[n]
                for axis in range(size):
                    cloud[axis, n] = candidates[axis, n]


@kernel
def _regularise(filter: Particles, cloud: Table, count: int) -> None:
    """Parts the copies that resampling made, keeping the cloud's mean and covariance (Liu and West, 2001).

    Process noise alone parts them too slowly. The bandwidth, Silverman's, shrinks as `count` grows.
    """
    size, stored = filter.motion.size, filter.stored
    share = (4.0 / ((size + 2) * count)) ** (2.0 / (size + 4))  # of the covariance that is drawn afresh
    for i in range(size):
        stored[i] = centre(cloud[i, :count])
        for j in range(i + 1):
            stored[wide.place_of(i, j)] = share / count * inner(cloud[i, :count], cloud[j])
    kept = math.sqrt(1.0 - share)
    for i in range(size):
        row, mean = cloud[i], stored[i]
        for n in range(count):
            row[n] = mean + kept * row[n]
    _spread(filter, cloud, count)


@inline
def _has_volume(P: Matrix) -> bool:
    L = cholesky(P)
    return (
        L[0][0] > 0.0
        and min(L[1][1] ** 2 / P[1][1], L[2][2] ** 2 / P[2][2], L[3][3] ** 2 / P[3][3]) > MIN_PIVOT**2
    )


@implements(interface.start, Particles)
def start(filter: Particles, track: Record, state: Table) -> None:
    state[COUNT] = state[OWED] = state[DRAWS] = 0.0
    state[FURTHER], state[FURTHER + 1] = filter.motion.initial


@implements(interface.translate, Particles)
def translate(filter: Particles, state: Table, dx: float, dy: float) -> None:
    for n in range(int(state[COUNT])):
        state[CLOUD + n] += dx
        state[CLOUD + len(filter.ancestors) + n] += dy


@implements(interface.predict, Particles)
def predict(filter: Particles, track: Record, state: Table, dt: float) -> None:
    motion = filter.motion
    if not state[COUNT] and track.hits < GROWN_HITS:
        kalman.predict_track(track, motion.noise, dt)
        return
    _reseed(filter, track, state)
    cloud = state[CLOUD:].reshape(motion.size + 2, len(filter.ancestors))
    if not state[COUNT]:
        _populate(filter, track, state, cloud)
    count = int(state[COUNT])
    if state[OWED]:
        _store_noise(motion, state[OWED], track.agility, filter.stored)
        _spread(filter, cloud, count)
    advance(cloud, count, motion, dt)
    state[OWED] = dt
    x, P = moments(cloud, cloud[-1, :count], particle(cloud, 0))
    wide_x, wide_P = widen(motion, x, P)
    x, P = wide.narrow(wide_x, add_matrix(wide_P, motion_noise(motion, dt, 1.0, track.agility), 1.0))
    write_gaussian(track, x, P)


@implements(interface.update, Particles)
def update(
    filter: Particles,
    track: Record,
    state: Table,
    look: Record,
    z: Measurement,
    noise: Measurement,
    weight: float,
) -> None:
    if state[COUNT] and _update_cloud(filter, track, state, look, Detection(z, noise, weight, filter.dof)):
        return
    # The track is young, or its weights vanished. The next prediction draws a cloud from this Gaussian.
    state[COUNT] = 0.0
    kalman.update_track(track, look, z, noise, weight)


@inline
def _update_cloud(filter: Particles, track: Record, state: Table, look: Record, detection: Detection) -> bool:
    """Whether enough particles survived the detection. If not, the track's Gaussian is left as it was."""
    _reseed(filter, track, state)
    count, size, owed = int(state[COUNT]), filter.motion.size, state[OWED]
    cloud = state[CLOUD:].reshape(size + 2, len(filter.ancestors))
    moves = filter.moves > 0 and owed > 0.0
    if moves:
        copy(cloud, filter.clouds[1], size, count)
    if owed:
        _store_noise(filter.motion, owed, track.agility, filter.stored)
        wide.store_root(filter.stored, size, filter.columns)
        _propose(filter, cloud, count, look, detection)
        state[OWED] = 0.0
    else:
        fill(filter.rows[RATIOS, :count], 0.0)
    totals = _reweight(filter, cloud, count, look, detection)
    weights = cloud[-1, :count]
    effective = 1.0 / inner(weights, weights)
    x, P = moments(cloud, weights, read_gaussian(track)[0])
    if not (effective >= MIN_EFFECTIVE and _has_volume(P)):
        return False
    write_gaussian(track, x, P)
    for n in range(4, size):
        state[FURTHER + n - 4] = inner(weights, cloud[n])
    if effective < filter.ess_threshold * count:
        _resample(filter, state, cloud, count)
        if moves:
            _move(filter, cloud, filter.ancestors[: int(state[COUNT])], look, detection, totals)
        if filter.regularise:
            _regularise(filter, cloud, int(state[COUNT]))
    return True
