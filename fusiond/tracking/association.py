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
    views, pairs, detections, listed, contested = (
        tables.views,
        tables.pairs,
        tables.detections,
        tables.contested,
        0,
    )
    for n in range(count):
        view, shared = views[n], False
        for k in range(view.first, view.last):
            pair, detection = pairs[k], detections[pairs[k].detection]
            pair.claim = pair.probability = 0.0
            shared |= detection.candidacies > 1
        _exchange(view, pairs, detections)
        listed[contested] = n
        contested += shared
    for _ in range(FULL_ROUNDS):
        unsettled = contested
        for inner in range(ROUNDS):  # all, and then only those that still change, moved to the front
            changing = 0
            for n in range(unsettled):
                if _exchange(views[listed[n]], pairs, detections) >= TOLERANCE:
                    listed[n], listed[changing] = listed[changing], listed[n]
                    changing += 1
            if inner == 0 and changing == 0:
                return
            unsettled = changing


@inline
def likeliest(view: Record, pairs: Table) -> tuple[int, float]:
    """A view's most probable pair, or -1, and the probability that any of its pairs is right."""
    best, detected = -1, 0.0
    for n in range(view.first, view.last):
        detected += pairs[n].probability
        if best < 0 or pairs[n].probability > pairs[best].probability:
            best = n
    return best, min(detected, 1.0)
