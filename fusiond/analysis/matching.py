"""Pairs objects with tracks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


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


def assign_most(pairs: Pairs) -> Pairs:
    """Of the matchings with the most pairs, the one of least summed distance."""
    return assign(pairs, float(pairs.distance.sum()) + 1.0)
