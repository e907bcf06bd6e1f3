"""The score at which a detection is as likely false as real."""

import numpy as np

from fusiond.analysis.placement import Flags, Floats
from fusiond.analysis.tuning.chains import Chains
from fusiond.analysis.tuning.findings import Finding, rounded

LEAST_OF_EACH = 50  # detections on lasting tracks, and off them
LEAST_SEPARATION = 0.3  # share of the real ones above the cut, less that of the false ones
FAR_OFF = 0.5  # of that separation, under which a configured score is replaced
HIDING_COST = 2.0  # of a tracked detection under the cut; those of real objects not yet tracked lie there too
BLOCKS = 5


def fit_neutral_score(chains: Chains, name: str) -> list[Finding]:
    """Nothing for a sensor without scores."""
    scores, key = chains.sample.streams[name].score, ("sensors", name, "neutral_score")
    old, scored = chains.sample.config.detectors[name].neutral_score, np.isfinite(scores)
    if not scored.any():
        return []
    tracked = np.bincount(chains.hits[name].detections, minlength=len(scores))[scored] > 0
    scores = scores[scored]
    if min(tracked.sum(), (~tracked).sum()) < LEAST_OF_EACH:
        return [Finding(key, old, None, note="too few true and false detections")]
    cut = _best_cut(scores, tracked)
    if (separation := _separation(scores, tracked, cut)) < LEAST_SEPARATION:
        return [Finding(key, old, None, note="its scores hardly tell lasting objects from the rest")]
    parts = zip(np.array_split(scores, BLOCKS), np.array_split(tracked, BLOCKS), strict=True)
    error = float(np.std([_best_cut(*part) for part in parts], ddof=1)) / BLOCKS**0.5
    finding = Finding(key, old, rounded(cut, max(error, 1e-3 * scores.std())), error)
    # False detections that recur pass for objects here, so the user's own figure is the better one.
    if old is not None and _separation(scores, tracked, old) > FAR_OFF * separation:
        return [finding.rejected("the configured one is reasonable, and only truth can better it")]
    return [finding]


def _best_cut(scores: Floats, tracked: Flags) -> float:
    """The one with the least cost of detections on the wrong side."""
    order = np.argsort(scores)
    at = int(np.argmin(np.cumsum(np.where(tracked[order], HIDING_COST, -1))))
    return float(scores[order[at : at + 2]].mean())


def _separation(scores: Floats, tracked: Flags, cut: float) -> float:
    return float(np.mean(scores[tracked] > cut) - np.mean(scores[~tracked] > cut))
