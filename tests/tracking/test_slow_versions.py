"""Gating, association, existence and clutter, each against a slow and obvious version.

A scan leaves its working tables behind, so these read what the real step computed.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from scipy.stats import multivariate_t

from fusiond import Tracker
from fusiond.models.student import PLANE_DOF
from fusiond.tracking.tables import MAX_CANDIDATES
from tests.tracking.world import Sensor, line, observe, without

pytestmark = pytest.mark.parametrize("seed", range(2))


class Step(NamedTuple):
    message: dict
    before: np.ndarray  # a track for each view
    after: np.ndarray
    views: np.ndarray
    detections: np.ndarray
    weights: np.ndarray  # views by detections; 0 where they are no pair
    probabilities: np.ndarray
    leave_rate: float


def steps(messages, config=None):
    tracker = Tracker(config)
    tables = tracker._engine._tables
    for message in messages:
        known = {track["serial"]: track for track in tables["tracks"][: tables["scene"]["tracks"]].copy()}
        tables["views"]["row"][: len(known)] = -1
        rows = tracker.feed(message).rows
        views = tables["views"][: len(known)]
        views = views[views["row"] >= 0]
        after, (weights, probabilities) = tables["tracks"][views["row"]], np.zeros((2, len(views), rows))
        for n, view in enumerate(views):
            pairs = tables["pairs"][view["first"] : view["last"]]
            weights[n, pairs["detection"]] = pairs["weight"]
            probabilities[n, pairs["detection"]] = pairs["probability"]
        # A track that has taken over another's identity in this step is no longer the one that was viewed.
        if all(serial in known for serial in after["serial"]) and len(set(after["serial"])) == len(after):
            before = np.array([known[serial] for serial in after["serial"]], after.dtype)
            detections, rate = tables["detections"][:rows].copy(), float(tables["scene"]["leave_rate"])
            yield Step(message, before, after, views, detections, weights, probabilities, rate)


def textbook_innovations(track, message):
    """Each detection's innovation, and their covariance, by the extended Kalman filter's equations."""
    dt, P = message["t"] - track["t"], np.zeros((4, 4))
    for i, j in itertools.combinations_with_replacement(range(4), 2):
        P[i, j] = P[j, i] = track[f"p{i}{j}"]
    F = np.kron([[1, dt], [0, 1]], np.eye(2))
    P = F @ P @ F.T + track["agility"] * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(2))
    x, y, _, _ = F @ [track[key] for key in ("px", "py", "vx", "vy")]
    if "px" in message:
        return np.transpose([message["px"], message["py"]]) - [x, y], P[:2, :2]
    rho, turn = math.hypot(x, y), np.array(message["phi"]) - math.atan2(y, x)
    H = np.array([[x / rho, y / rho], [-y / rho**2, x / rho**2]])
    return np.transpose([np.array(message["rho"]) - rho, np.angle(np.exp(1j * turn))]), H @ P[:2, :2] @ H.T


@pytest.mark.parametrize("kind", ["lidar", "radar"])
def test_gating_finds_what_trying_every_pair_finds_and_weighs_it_alike(seed, kind):
    random = np.random.default_rng(seed)
    objects = [line(*random.uniform(-45, 45, 2), *random.choice([-5, 5], 2)) for _ in range(30)]
    objects += [line(-10 - 8 * n, 2 * n, 0, -4) for n in range(5)]  # these cross the bearing of pi
    messages, weighed = without(observe(objects, 3, [Sensor(kind, clutter=20)], seed), "rho_dot"), 0
    for step in steps(m | {"rho": np.abs(m["rho"])} if "rho" in m else m for m in messages):
        for track, view, weights in zip(step.before, step.views, step.weights, strict=True):
            if track["hits"] < 8 or track["moving"] < 0.99 or track["scatter_along"] or view["range"] < 5:
                continue
            innovations, S = textbook_innovations(track, step.message)
            S = S + np.diag([step.detections[0]["noise0"], step.detections[0]["noise1"]])
            distances = np.sqrt(np.einsum("ni,ij,nj->n", innovations, np.linalg.inv(S), innovations))
            assert weights[distances < 3].all() or np.count_nonzero(weights) == MAX_CANDIDATES
            assert not weights[distances > 20].any()
            seen = (
                view["seen"]
                * track["existence"]
                * math.exp(-step.leave_rate * (step.message["t"] - track["t"]))
            )
            density = multivariate_t(shape=S, df=PLANE_DOF).pdf(innovations)
            near = (distances < 4) & (weights > 0)
            expected = seen * density / ((1 - seen) * step.detections["background"])
            np.testing.assert_allclose(weights[near], expected[near], rtol=0.05)
            weighed += near.sum()
    assert weighed > 300


def by_enumeration(weights):
    """The probability of each pair, summed over every way to give each track a detection or none."""
    sums, total = np.zeros_like(weights), 0.0
    for choice in itertools.product(*([None, *np.flatnonzero(row)] for row in weights)):
        pairs = [(track, detection) for track, detection in enumerate(choice) if detection is not None]
        if len({detection for _, detection in pairs}) == len(pairs):
            total += (weight := math.prod(weights[pair] for pair in pairs))
            for pair in pairs:
                sums[pair] += weight
    return sums / total


def by_belief_propagation(weights):
    """The iteration of Williams and Lau on whole matrices, for far longer than it needs."""
    back = np.ones_like(weights)
    for _ in range(300):
        forth = weights / (1 + (weights * back).sum(axis=1, keepdims=True) - weights * back)
        back = 1 / (1 + forth.sum(axis=0) - forth)
    return weights * back / (1 + (weights * back).sum(axis=1, keepdims=True))


def test_association_is_belief_propagation_and_close_to_exact(seed):
    walkers = [line(10 + 0.7 * n, 0, 0, 1.2) for n in range(3)] + [line(10.3, 7, 0, -1.2)]
    lidar, contested = Sensor("lidar", clutter=0.5, reach=15, detection_probability=0.85), []
    for step in steps(observe(walkers, 6, [lidar], seed)):
        if (np.count_nonzero(step.weights, axis=0) > 1).any() and len(step.views) <= 7:
            slow = by_belief_propagation(step.weights), by_enumeration(step.weights)
            contested.append([abs(step.probabilities - each).max() for each in slow])
    from_converged, from_exact = np.transpose(contested)
    assert len(contested) > 40
    assert np.quantile(from_converged, 0.9) < 0.02
    assert np.median(from_exact) < 0.02  # it is an approximation wherever two tracks share two detections


def test_existence_follows_bayes_rule(seed):
    objects = [line(12 * n - 40, 20, 0, -3, lambda t, n=n: 0.2 * n < t < 2 + 0.3 * n) for n in range(8)]
    changes = []
    for step in steps(observe(objects, 5, [Sensor("lidar", clutter=20, detection_probability=0.8)], seed)):
        shared = np.count_nonzero(step.weights, axis=0) > 1
        for before, after, view, weights in zip(
            step.before, step.after, step.views, step.weights, strict=True
        ):
            if weights[shared].any() or after["exit_zone"] or not after["existence"]:  # or it has been merged
                continue
            prior = before["existence"] * math.exp(-step.leave_rate * (step.message["t"] - before["t"]))
            absent, missed = 1 - prior, prior * (1 - view["seen"])
            detected = (absent + missed) * weights.sum()  # weights are relative to the other two
            assert after["existence"] == pytest.approx(
                (missed + detected) / (absent + missed + detected), rel=1e-3
            )
            changes.append(after["existence"] - prior)
    assert min(np.sum(np.array(changes) > 0.1), np.sum(np.array(changes) < -0.1)) > 5


@pytest.mark.parametrize("fov", [{}, {"max_range": 500.0}])
def test_learnt_clutter_is_what_counting_gives_whatever_the_field_of_view(seed, fov):
    random, regions = np.random.default_rng(seed), [((-40, -40), (40, 40), 15), ((10, 10), (20, 20), 10)]
    messages = []
    for n in range(150):
        x, y = np.concatenate(
            [random.uniform(low, high, (random.poisson(rate), 2)) for low, high, rate in regions]
        ).T
        messages.append({"sensor": "lidar", "t": n / 10, "px": x, "py": y})
    sensors = {"lidar": {"kind": "lidar", "starts_tracks": False, "fov": fov}, "radar": {"kind": "radar"}}
    last = np.concatenate([step.detections for step in steps(messages, {"sensors": sensors})][-30:])
    x, y = (np.concatenate([message[key] for message in messages]) for key in ("px", "py"))
    for left, bottom, side in [(11, 11, 8), (-30, -30, 25), (0, -30, 25)]:

        def inside(x, y, left=left, bottom=bottom, side=side):
            return (abs(x - left - side / 2) < side / 2) & (abs(y - bottom - side / 2) < side / 2)

        counted = inside(x, y).sum() / (len(messages) * side**2)
        assert last["background"][inside(last["x"], last["y"])].mean() == pytest.approx(counted, rel=0.25)
