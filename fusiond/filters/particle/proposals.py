"""Where particles are drawn when a detection is known, and how well each explains it."""

import math
from typing import NamedTuple

from fusiond.filters.kalman import absorb, decorrelate, distance
from fusiond.filters.particle.cloud import particle
from fusiond.filters.particle.draws import uniform
from fusiond.filters.unscented import linear_fit
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models.algebra import ZERO, Matrix, Vector, add_outer, add_scaled, cholesky, dot, times, whiten
from fusiond.models.measurement import Measurement, expect, residual

BOOTSTRAP, EXTENDED, UNSCENTED = range(3)  # in the order of PROPOSALS
IDENTITY = ((1.0, 0.0, 0.0, 0.0), (0.0, 1.0, 0.0, 0.0), (0.0, 0.0, 1.0, 0.0), (0.0, 0.0, 0.0, 1.0))


class Detection(NamedTuple):
    z: Measurement
    noise: Measurement
    weight: float
    dof: float  # of Student-t noise; zero for Gaussian


@kernel
def log_likelihoods(cloud: Table, look: Record, detection: Detection, out: Table) -> None:
    """log p(z | x) for each particle, less a constant."""
    z, noise, _, dof = detection
    a, b, c = (
        1.0 / noise[0],
        1.0 / noise[1] if look.size > 1 else 0.0,
        1.0 / noise[2] if look.size > 2 else 0.0,
    )
    for n in range(len(out)):
        y = residual(look, z, expect(look, particle(cloud, n)))
        squared = a * y[0] * y[0] + b * y[1] * y[1] + c * y[2] * y[2]
        out[n] = -0.5 * squared if squared >= 0.0 else -math.inf  # NaN, where a plugin fails
    if dof:
        for n in range(len(out)):
            out[n] = -0.5 * (dof + look.size) * math.log(1.0 - out[n] * (2.0 / dof))


@inline
def _informed(
    centre: Vector, Q: Matrix, columns: Matrix, look: Record, detection: Detection, unscented: bool
) -> tuple[Vector, Matrix]:
    """The Gaussian over e, given z, where x = centre + L e. Working in e lets Q = L L' be singular."""
    y, H, R = linear_fit(look, centre, Q, detection.z, detection.noise, unscented)
    G = times(columns, H[0]), times(columns, H[1]), times(columns, H[2])
    evidence = decorrelate(IDENTITY, look.size, y, G, R)
    surprise = distance(evidence)
    if not math.isfinite(surprise):
        return ZERO, IDENTITY
    if detection.dof:  # an outlier is taken for noisier, as the likelihood will take it
        k = max((detection.dof + surprise) / (detection.dof + look.size), 1.0)
        evidence = decorrelate(
            IDENTITY, look.size, y, G, (k * R[0], k * R[1], k * R[2], k * R[3], k * R[4], k * R[5])
        )
    return absorb(ZERO, IDENTITY, evidence.Ph, look.size, evidence, 1.0)


@kernel
def steer(
    generator: Table,
    centres: Table,
    columns: Table,
    look: Record,
    detection: Detection,
    unscented: bool,
    normals: Table,
    log_ratios: Table,
) -> None:
    """Turns each particle's standard normal e into a draw from the proposal q, and gives log p(e) / q(e).

    As far as the detection may be another's, q is the motion model p itself.
    """
    rows = particle(columns.T, 0), particle(columns.T, 1), particle(columns.T, 2), particle(columns.T, 3)
    Q = (ZERO, ZERO, ZERO, ZERO)
    for row in rows:
        Q = add_outer(Q, row, 1.0)
    for n in range(len(log_ratios)):
        mean, covariance = _informed(particle(centres, n), Q, rows, look, detection, unscented)
        root, e = cholesky(covariance), particle(normals, n)
        if uniform(generator) < detection.weight:
            u, e = e, add_scaled(mean, times(root, e), 1.0)
            normals[0, n], normals[1, n], normals[2, n], normals[3, n] = e
        else:
            u = whiten(root, add_scaled(e, mean, -1.0))
        volume = root[0][0] * root[1][1] * root[2][2] * root[3][3]
        log_ratio = 0.5 * (dot(u, u) - dot(e, e)) + math.log(volume)
        log_ratios[n] = -log_mixture(-log_ratio, 0.0, detection.weight)


@inline
def log_mixture(a: float, b: float, share: float) -> float:
    """log(share e^a + (1 - share) e^b)"""
    if share >= 1.0:
        return a
    if a > b:
        return a + math.log(share + (1.0 - share) * math.exp(b - a))
    return b + math.log(share * math.exp(a - b) + (1.0 - share))
