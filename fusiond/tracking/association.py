"""Which detection is whose: marginal probabilities by loopy belief propagation (Williams and Lau, 2014)."""

from fusiond.jit import Record, Table, inline, kernel
from fusiond.tracking.tables import Tables

FULL_ROUNDS, ROUNDS = 3, 7
TOLERANCE = 2e-3  # on a probability


@inline
def _exchange(view: Record, pairs: Table, detections: Table) -> float:
    """Hears a track's candidates and answers them. Returns the largest change in a probability."""
    total, change = 1.0, 0.0
    for n in range(view.first, view.last):
        pair = pairs[n]
        detection = detections[pair.detection]
        detection.claims = max(detection.claims - pair.claim, 0.0)
        pair.claim = pair.weight / (1.0 + detection.claims)  # for now: its weight, less the rivals' claims
        total += pair.claim
    for n in range(view.first, view.last):
        pair = pairs[n]
        probability = pair.claim / total
        change = max(change, abs(probability - pair.probability))
        pair.probability = probability
        pair.claim = pair.weight / max(total - pair.claim, 1.0)
        detections[pair.detection].claims += pair.claim
    return change


@kernel
def associate(tables: Tables, count: int) -> None:
    """Sets each pair's probability."""
    views, pairs, detections, contested = tables.views, tables.pairs, tables.detections, 0
    for n in range(count):
        view, shared = views[n], False
        for k in range(view.first, view.last):
            pair, detection = pairs[k], detections[pairs[k].detection]
            if detection.extras > 0.0 and not tables.tracks[view.row].extended:
                # No track should live off the further returns of another.
                pair.weight *= detection.background / (detection.background + detection.extras)
            pair.claim = pair.probability = 0.0
            shared |= detection.suitors > 1
        _exchange(view, pairs, detections)
        views[contested].contested = n  # a list, threaded through the first views
        contested += shared
    for _ in range(FULL_ROUNDS):
        restless = contested
        for inner in range(ROUNDS):  # all, and then only those that still change, moved to the front
            changing = 0
            for n in range(restless):
                number = views[n].contested
                if _exchange(views[number], pairs, detections) >= TOLERANCE:
                    views[n].contested, views[changing].contested = views[changing].contested, number
                    changing += 1
            if inner == 0 and changing == 0:
                return
            restless = changing


@inline
def likeliest(view: Record, pairs: Table) -> tuple[int, float]:
    """A view's most probable pair, or -1, and the probability that any of its pairs is right."""
    best, detected = -1, 0.0
    for n in range(view.first, view.last):
        detected += pairs[n].probability
        if best < 0 or pairs[n].probability > pairs[best].probability:
            best = n
    return best, min(detected, 1.0)
