"""Scores pictures against truth: GOSPA, CLEAR MOT, RMSE and NEES.

Only pairs within the cut-off are ever formed, so the cost grows with the number of objects, not its square.
"""

import math
from array import array
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from fusiond.messages import TrackFrame
from fusiond.offline.truth import STATE_KEYS, TruthFrame

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_NOBODY = -1  # track ids are positive


class Pairs(NamedTuple):
    objects: Indices
    tracks: Indices
    distance: Floats

    def where(self, chosen: NDArray[Any]) -> "Pairs":
        return Pairs(self.objects[chosen], self.tracks[chosen], self.distance[chosen])


def states_of(table: NDArray[np.void]) -> Floats:
    """px, py, vx and vy of TRACK_ROW records, one track a row."""
    return np.stack([table[key] for key in STATE_KEYS], axis=1)


def pairs_within(objects: Floats, tracks: Floats, cutoff: float) -> Pairs:
    near = KDTree(objects).sparse_distance_matrix(KDTree(tracks), cutoff, output_type="ndarray")
    near = np.sort(near[near["v"] < cutoff], order=["i", "j"])
    return Pairs(near["i"], near["j"], near["v"])


def assign(pairs: Pairs, cutoff: float, power: int = 1) -> Pairs:
    """The matching of least summed distance**power, an object without a track costing cutoff**power."""
    chosen = (np.bincount(pairs.objects)[pairs.objects] == 1) & (np.bincount(pairs.tracks)[pairs.tracks] == 1)
    contested = np.flatnonzero(~chosen)
    if len(contested):
        rows = np.unique(pairs.objects[contested], return_inverse=True)[1]
        columns = np.unique(pairs.tracks[contested], return_inverse=True)[1]
        spare, width = np.arange(rows.max() + 1), columns.max() + 1
        # Each object gets a spare track at the cut-off. To the solver 0 is no edge, hence the 1.
        cost = 1.0 + np.append((pairs.distance[contested] / cutoff) ** power, np.ones(len(spare)))
        where = np.append(rows, spare).astype(np.int32), np.append(columns, width + spare).astype(np.int32)
        partner = min_weight_full_bipartite_matching(csr_array((cost, where)))[1]
        chosen[contested] = partner[rows] == columns
    return pairs.where(chosen)


class Scorer:
    """Sums over truth frames. With `ungated`, RMSE and NEES take the nearest track however far it is."""

    def __init__(self, cutoff: float, ungated: bool = False) -> None:
        self.cutoff, self._ungated = cutoff, ungated
        self.times = array("d")
        self.parts = array("d")  # GOSPA's localisation, missed and false parts for each of the times
        self._gospa_squared = 0.0
        self._objects = self._missed = self._false = self._switches = self._matched = 0
        self._partners: dict[int | str, int] = {}
        self._squares, self._counts = np.zeros(4), np.zeros(4)
        self._nees = self._nees_dimensions = 0.0

    def add(self, truth: TruthFrame, picture: TrackFrame) -> None:
        """Compares the truth with a picture, moved to the truth's time at constant velocity."""
        table, dt, cutoff = picture.table, truth.t - picture.t, self.cutoff
        states = states_of(table)
        states[:, :2] += states[:, 2:] * dt
        pairs = pairs_within(truth.states[:, :2], states[:, :2], cutoff)
        best, best_squared = assign(pairs, cutoff), assign(pairs, cutoff, 2)
        objects, tracks, found = len(truth.ids), len(table), len(best.distance)
        self.times.append(truth.t)
        self.parts.extend(
            (best.distance.sum(), cutoff / 2 * (objects - found), cutoff / 2 * (tracks - found))
        )
        unpaired = objects + tracks - 2 * len(best_squared.distance)
        self._gospa_squared += float(best_squared.distance @ best_squared.distance) + cutoff**2 / 2 * unpaired
        self._follow_identities(truth.ids, table["id"], pairs)
        if self._ungated and not found:
            best = assign(pairs_within(truth.states[:, :2], states[:, :2], 1e9), 1e9)
        self._add_errors(states[best.tracks] - truth.states[best.objects], table["cov"][best.tracks], dt)

    def result(self) -> dict[str, Any]:
        localisation, missed, false = np.reshape(self.parts, (-1, 3)).mean(axis=0).tolist()
        errors, objects, matched = self._missed + self._false + self._switches, self._objects, self._matched
        return {
            "cutoff": self.cutoff,
            "frames": len(self.times),
            "gospa": localisation + missed + false,
            "gospa_localisation": localisation,
            "gospa_missed": missed,
            "gospa_false": false,
            "gospa_rms": math.sqrt(self._gospa_squared / len(self.times)),
            "mota": 1 - errors / objects if objects else None,
            "recall": 1 - self._missed / objects if objects else None,
            "errors": errors,
            "objects": objects,
            "missed": self._missed,
            "false": self._false,
            "switches": self._switches,
            "matched": matched,
            "rmse": [
                math.sqrt(s / n) if n else None for s, n in zip(self._squares, self._counts, strict=True)
            ],
            "nees": self._nees / matched if matched else None,
            "nees_expected": self._nees_dimensions / matched if matched else None,
        }

    def _follow_identities(self, names: list[int | str], ids: NDArray[np.int64], pairs: Pairs) -> None:
        """CLEAR MOT: an object keeps its track while that is within the cut-off; the rest match afresh."""
        before = np.array([self._partners.get(name, _NOBODY) for name in names], np.int64)
        kept = pairs.where(before[pairs.objects] == ids[pairs.tracks])
        kept = kept.where(np.unique(kept.tracks, return_index=True)[1])
        object_free, track_free = np.ones(len(names), bool), np.ones(len(ids), bool)
        object_free[kept.objects] = track_free[kept.tracks] = False
        fresh = assign(pairs.where(object_free[pairs.objects] & track_free[pairs.tracks]), self.cutoff)
        for row, id in zip(fresh.objects.tolist(), ids[fresh.tracks].tolist(), strict=True):
            self._switches += self._partners.get(names[row], id) != id
            self._partners[names[row]] = id
        found = len(kept.distance) + len(fresh.distance)
        self._objects += len(names)
        self._missed += len(names) - found
        self._false += len(ids) - found

    def _add_errors(self, errors: Floats, covariances: Floats, dt: float) -> None:
        known = ~np.isnan(errors)
        errors = np.where(known, errors, 0.0)
        self._matched += len(errors)
        self._squares += (errors**2).sum(axis=0)
        self._counts += known.sum(axis=0)
        F = np.eye(4) + dt * np.eye(4, k=2)
        P = np.where(
            known[:, :, None] & known[:, None, :], F @ covariances.reshape(-1, 4, 4) @ F.T, np.eye(4)
        )
        self._nees += float((errors * np.linalg.solve(P, errors[..., None])[..., 0]).sum())
        self._nees_dimensions += int(known.sum())
