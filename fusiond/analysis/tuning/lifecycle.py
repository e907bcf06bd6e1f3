"""Fits how readily tracks are confirmed and given up, by how well the live picture foretells hindsight.

Waves, wakes and shores repeat, so they pass for objects more often than independent clutter would.
"""

from itertools import product

import numpy as np

from fusiond.analysis.scoring import Scorer
from fusiond.analysis.tuning.chains import Chains
from fusiond.analysis.tuning.findings import Finding
from fusiond.analysis.tuning.sample import Indices
from fusiond.analysis.tuning.settings import replaced, value_of
from fusiond.analysis.tuning.trajectories import pictures
from fusiond.config import Config
from fusiond.files.batches import Batch
from fusiond.files.truth import Rules, TruthFrame

LASTING = 20  # detections, with which a track counts in hindsight as an object's
FLEETING_SHARE = 0.1  # of all the tracks' time, below which there is nothing to gain
WORTHWHILE = 0.9  # the share of the errors that may remain, for a change to be made
CHOICES = {
    ("tracker", "confirm_existence"): (0.99, 0.9999),
    ("tracker", "mean_lifetime"): (300.0, 3000.0),
}


def fit_lifecycle(chains: Chains, config: Config) -> list[Finding]:
    """The changes to `config`, if any, that clearly lessen missed and false tracks."""
    paths = chains.trajectories
    owners = np.concatenate([paths.track[hits.rows] for hits in chains.hits.values()])
    lasting = np.bincount(owners, minlength=paths.track.max() + 1)[paths.track] >= LASTING
    if config.tracker.single_object or not FLEETING_SHARE < 1 - lasting.mean() < 1:
        return []
    options = [
        (old := value_of(config, key), *(new for new in values if new > old))
        for key, values in CHOICES.items()
    ]
    errors = {}
    for values in product(*options):
        for key, value in zip(CHOICES, values, strict=True):
            config = replaced(config, key, value)
        errors[values] = _errors(chains, config, np.flatnonzero(lasting))
    configured, best = next(iter(errors)), min(errors, key=errors.__getitem__)
    if errors[best] >= WORTHWHILE * errors[configured]:
        return []
    note = f"{1 - errors[best] / errors[configured]:.0%} fewer missed and fleeting tracks"
    changes = zip(CHOICES, configured, best, strict=True)
    return [Finding(key, old, new, note=note) for key, old, new in changes if new != old]


def _errors(chains: Chains, config: Config, rows: Indices) -> int:
    """Missed and false tracks in the live pictures, taking these rows of the trajectories for the truth."""
    paths, live = chains.trajectories, list(pictures(chains.sample._replace(config=config)))
    times = np.array([picture.t for picture in live])
    frames, truths = paths.frames_at(times), []
    starts, ends = (np.searchsorted(paths.frame[rows], frames, side) for side in ("left", "right"))
    for t, start, end in zip(times.tolist(), starts, ends, strict=True):
        position = paths.moved(rows[start:end], t)
        states = np.column_stack([position.real, position.imag, np.full((end - start, 2), np.nan)])
        truths.append(TruthFrame(t, paths.track[rows[start:end]].tolist(), states))
    scorer = Scorer(Rules(max(2.0, 10 * float(np.sqrt(np.quantile(paths.variance[rows], 0.9))))))
    scorer.add(truths, Batch.of(live))
    result = scorer.result()
    return int(result["missed"] + result["false"])
