"""Scores pictures against truth: GOSPA, CLEAR MOT, RMSE and NEES.

Only pairs within the cut-off are ever formed, so the cost grows with the number of objects, not its square.
"""

import math
from array import array
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from fusiond.files.batches import Batch
from fusiond.files.truth import STATE_KEYS, TruthFrame

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Id = tuple[int, int]  # a track's epoch and id

ANY_DISTANCE = 1e9  # m


class Pairs(NamedTuple):
    objects: Indices
    tracks: Indices
    distance: Floats

    def where(self, chosen: NDArray[Any]) -> "Pairs":
        return Pairs(self.objects[chosen], self.tracks[chosen], self.distance[chosen])


def pairs_within(objects: Floats, tracks: Floats, cutoff: float) -> Pairs:
    """In the order of the objects."""
    trees = [KDTree(points, balanced_tree=False) for points in (objects, tracks)]
    near = trees[0].sparse_distance_matrix(trees[1], cutoff, output_type="ndarray")
    pairs = Pairs(near["i"], near["j"], near["v"]).where(near["v"] < cutoff)
    return pairs.where(np.lexsort((pairs.tracks, pairs.objects)))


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
        self._objects = self._tracks = self._followed = self._switches = self._matched = 0
        self._partners: dict[int | str, Id] = {}
        self._squares, self._counts = np.zeros(4), np.zeros(4)
        self._nees = 0.0

    def add(self, truths: list[TruthFrame], batch: Batch) -> None:
        """Compares each truth frame with its picture, moved to the truth's time at constant velocity."""
        cutoff, table, frames = self.cutoff, batch.table, np.arange(len(truths))
        times, counts = [truth.t for truth in truths], [len(truth.ids) for truth in truths]
        true = np.concatenate([truth.states for truth in truths])
        object_frames, track_frames = frames.repeat(counts), frames.repeat(batch.counts)
        dt = np.subtract(times, [picture.t for picture in batch.pictures])[track_frames]
        states = np.stack([table[key] for key in STATE_KEYS], axis=1)
        states[:, :2] += states[:, 2:] * dt[:, None]

        def within(reach: float) -> Pairs:
            # A third axis keeps the frames out of each other's reach.
            objects = np.column_stack([true[:, :2], object_frames * 2 * reach])
            return pairs_within(objects, np.column_stack([states[:, :2], track_frames * 2 * reach]), reach)

        pairs = within(cutoff)
        best, squared = assign(pairs, cutoff), assign(pairs, cutoff, 2).distance
        found = np.bincount(object_frames[best.objects], minlength=len(frames))
        localisation = np.bincount(object_frames[best.objects], best.distance, len(frames))
        parts = localisation, (counts - found) * cutoff / 2, (batch.counts - found) * cutoff / 2
        self.times.extend(times)
        self.parts.extend(np.column_stack(parts).ravel().tolist())
        self._gospa_squared += float(squared @ squared)
        self._gospa_squared += cutoff**2 / 2 * (len(true) + len(table) - 2 * len(squared))
        self._objects, self._tracks = self._objects + len(true), self._tracks + len(table)
        epochs = np.array([picture.epoch for picture in batch.pictures])[track_frames]
        ids = list(zip(epochs.tolist(), table["id"].tolist(), strict=True))
        self._follow_identities([name for truth in truths for name in truth.ids], ids, pairs, object_frames)
        if self._ungated and not found.all():
            best = assign(within(ANY_DISTANCE), ANY_DISTANCE)
        chosen = best.tracks
        self._add_errors(states[chosen] - true[best.objects], table["cov"][chosen], dt[chosen])

    def result(self) -> dict[str, Any]:
        localisation, missed_part, false_part = np.reshape(self.parts, (-1, 3)).mean(axis=0).tolist()
        objects, matched = self._objects, self._matched
        missed, false = objects - self._followed, self._tracks - self._followed
        errors = missed + false + self._switches
        return {
            "cutoff": self.cutoff,
            "frames": len(self.times),
            "gospa": localisation + missed_part + false_part,
            "gospa_localisation": localisation,
            "gospa_missed": missed_part,
            "gospa_false": false_part,
            "gospa_rms": math.sqrt(self._gospa_squared / len(self.times)),
            "mota": 1 - errors / objects if objects else None,
            "recall": 1 - missed / objects if objects else None,
            "errors": errors,
            "objects": objects,
            "missed": missed,
            "false": false,
            "switches": self._switches,
            "matched": matched,
            "rmse": [
                math.sqrt(s / n) if n else None for s, n in zip(self._squares, self._counts, strict=True)
            ],
            "nees": self._nees / matched if matched else None,
            "nees_expected": float(self._counts.sum()) / matched if matched else None,
        }

    def _follow_identities(
        self, names: list[int | str], ids: list[Id], pairs: Pairs, frames: Indices
    ) -> None:
        """CLEAR MOT: an object keeps its track while that is within the cut-off; the rest match afresh."""
        partners, objects, tracks = self._partners, pairs.objects.tolist(), pairs.tracks.tolist()
        starts = np.flatnonzero(np.diff(frames[pairs.objects], prepend=-1, append=-1)).tolist()
        for start, end in pairwise(starts):
            kept: dict[int, int] = {}  # objects by their tracks
            free = []
            for n in range(start, end):
                if partners.get(names[objects[n]]) == ids[tracks[n]] and tracks[n] not in kept:
                    kept[tracks[n]] = objects[n]
                else:
                    free.append(n)
            self._followed += len(kept)
            if not free:
                continue
            taken = set(kept.values())
            if free := [n for n in free if tracks[n] not in kept and objects[n] not in taken]:
                fresh = assign(pairs.where(np.array(free)), self.cutoff)
                self._followed += len(fresh.objects)
                for row, column in zip(fresh.objects.tolist(), fresh.tracks.tolist(), strict=True):
                    self._switches += partners.get(names[row], ids[column]) != ids[column]
                    partners[names[row]] = ids[column]

    def _add_errors(self, errors: Floats, covariances: Floats, dt: Floats) -> None:
        known = ~np.isnan(errors)
        errors = np.where(known, errors, 0.0)
        self._matched += len(errors)
        self._squares += (errors**2).sum(axis=0)
        self._counts += known.sum(axis=0)
        F = np.eye(4) + dt[:, None, None] * np.eye(4, k=2)
        P = F @ covariances.reshape(-1, 4, 4) @ F.transpose(0, 2, 1)
        P = np.where(known[:, :, None] & known[:, None, :], P, np.eye(4))
        self._nees += float((errors * np.linalg.solve(P, errors[..., None])[..., 0]).sum())
