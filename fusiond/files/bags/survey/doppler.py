"""How a radar's driver reports Doppler, from where its returns are found a moment later."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fusiond.files.bags.detections import Detections, radar_columns
from fusiond.files.bags.frames import History, Transform

MAX_STEP = 0.7  # s between two scans that are compared
LEAST_SHIFT = 0.15  # m by which two conventions must differ for a return to tell them apart
SIGMAS = 4.0  # by which the vote must go against fusiond's own convention

Convention = tuple[bool, bool]  # reversed, and compensated


def convention(scans: list[tuple[float, Detections]], poses: History | None, mount: Transform) -> Convention:
    """`poses` are the platform's, on the scans' clock."""
    options = [(False, False), (True, False), (False, True), (True, True)]
    shifts, misses = [np.empty((4, 0))], [np.empty((4, 0))]
    for (start, before), (end, after) in pairwise(scans):
        now, later = radar_columns(before), radar_columns(after)
        if "rho_dot" not in now or not len(later["rho"]) or not 0 < end - start <= MAX_STEP:
            continue
        first, last = (poses.at(start), poses.at(end)) if poses else (None, None)
        step = (first @ mount).inverse() @ last @ mount if first and last else Transform()
        still = -(
            step.x * np.cos(now["phi"]) + step.y * np.sin(now["phi"])
        )  # a still thing's change of range
        own = np.nan_to_num(now["rho_dot"]) * (end - start)
        shift = np.array(
            [(-own if reverse else own) + still * compensated for reverse, compensated in options]
        )
        shifts.append(shift)
        misses.append(np.array([_miss(now["rho"] + x, now["phi"] - step.angles()[2], later) for x in shift]))
    shift, miss = np.hstack(shifts), np.hstack(misses)
    best = 0
    for other in range(1, len(options)):
        apart = np.abs(shift[other] - shift[best])
        telling = (apart > LEAST_SHIFT) & (np.minimum(miss[other], miss[best]) < 0.25 * apart)
        votes = np.sign(miss[best] - miss[other])[telling]
        if votes.sum() > max(SIGMAS * math.sqrt(len(votes)), 0.2 * len(votes)):
            best = other
    return options[best]


def _miss(
    rho: NDArray[np.float64], phi: NDArray[np.float64], later: dict[str, NDArray[np.float64]]
) -> NDArray[np.float64]:
    """Metres of range from each predicted return to the nearest later one at about its bearing."""
    beside = np.abs(phi[:, None] - later["phi"]) < 0.05 + 0.5 / np.maximum(rho[:, None], 1.0)
    return np.asarray(np.where(beside, np.abs(rho[:, None] - later["rho"]), 1e9).min(axis=1))
