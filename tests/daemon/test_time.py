"""Silence, prediction and wrong clocks, as a consumer of a real daemon meets them."""

import time
from itertools import count, islice, pairwise

import msgpack
import pytest
import zmq

from tests.processes import Daemon, next_fresh, wait_until
from tests.timing.test_majority import CARS, TRIO, misdated
from tests.tracking.world import observe

LIDAR, EGO = {"kind": "lidar"}, {"kind": "pose"}


def car(t, since=0.0):
    """It drives at 2 m/s."""
    return {"sensor": "lidar", "t": t, "px": [5.0 + 2.0 * (t - since)], "py": [1.0]}


def pose(t):
    return {"sensor": "ego", "t": t, "x": 100.0, "y": 0.0, "yaw": 0.0, "z": 2.0}


def states(picture):
    return [(track["id"], track["px"], track["vx"]) for track in picture["tracks"]]


def test_silence_gives_the_last_picture_as_stale_and_never_an_empty_one():
    tables = {"sensors": {"lidar": LIDAR, "ego": EGO}, "tracker": {"max_coast": 0.5}}
    with Daemon(tables) as daemon, daemon.receiver() as pictures, daemon.receiver("columns") as columns:
        daemon.send(message for n in range(20) for message in (pose(n / 10), car(n / 10)))
        last = next(picture for picture in pictures if picture["t"] == 1.9)
        stale = pictures.receive(60)
        assert stale == last | {"stale": True, "seq": last["seq"] + 1}
        assert len(stale["tracks"]) == 1
        assert stale["platform"] == {"t": 1.9, "x": 100, "y": 0, "z": 2, "roll": 0, "pitch": 0, "yaw": 0}
        assert next(table for table in columns if table["seq"] == stale["seq"])["stale"]
        assert pictures.receive(1.0) is None
        assert daemon.status()["stale"]

        daemon.send(car(n / 10) for n in range(40, 45))  # without poses, so none is fused
        for picture in islice(pictures, 4):
            assert (picture["stale"], picture["t"], states(picture)) == (True, 1.9, states(last))
        daemon.send([pose(4.5), car(4.5), pose(4.6), car(4.6)])
        assert next_fresh(pictures)["t"] > 3.9


@pytest.mark.parametrize("goes_on", [pose, car])
def test_a_reset_of_the_clock_while_nothing_is_fused_empties_no_picture(goes_on):
    tables = {"sensors": {"lidar": LIDAR, "ego": EGO}, "output": {"rate": 50.0}}
    with Daemon(tables) as daemon, daemon.receiver(["tracks", "predicted"]) as pictures:
        before = [message for n in range(20) for message in (pose(1000 + n / 10), car(1000 + n / 10, 1000))]
        daemon.send([*before, *(goes_on(n / 10) for n in range(20))])
        first = next(picture for picture in pictures if picture["t"] >= 1001.9)
        assert daemon.status(lambda status: status["stale"])["epoch"] == first["epoch"] + 1
        since = list(iter(lambda: pictures.receive(0), None))
        assert all(len(picture["tracks"]) == 1 for picture in since)
        assert since[-1]["stale"]
        daemon.send(message for n in range(20, 40) for message in (pose(n / 10), car(n / 10)))
        assert (
            max(picture["t"] for picture in islice(pictures, 60) if picture["epoch"] > first["epoch"]) < 100
        )


def test_slow_input_does_not_flicker():
    with Daemon() as daemon, daemon.receiver() as pictures, daemon.sender() as sender:
        for n in range(8):
            sender.send(car(n / 10))
            time.sleep(0.5)
        flags = [picture["stale"] for picture in islice(pictures, 9)]
    assert flags == [False] * 8 + [True]


@pytest.mark.parametrize("clock", [time.time, time.monotonic], ids=["this machine's clock", "another"])
def test_predicted_tracks_are_where_the_object_is_at_the_moment_of_sending(clock):
    delay, errors, seen = 0.2, [], []
    with (
        Daemon({"output": {"rate": 50.0}}) as daemon,
        daemon.receiver("predicted") as predicted,
        daemon.receiver() as pictures,
        daemon.sender() as sender,
    ):
        began = clock()
        for n in range(1, 21):
            sender.send(car(last_t := clock() - delay, began))
            while (wait := began + n / 10 - clock()) > 0:
                if picture := predicted.receive(wait):
                    seen.append(picture)
                    errors.append(clock() - picture["t"])
        stale = next(picture for picture in predicted if picture["stale"] and picture["t"] >= last_t)
        assert predicted.receive(60) == stale | {"seq": stale["seq"] + 1}
        sequence = [picture["seq"] for picture in iter(lambda: pictures.receive(0.1), None)]
    assert sequence == list(range(1, len(sequence) + 1))
    assert 30 < len(seen) <= 102
    assert all(b["seq"] == a["seq"] + 1 and b["t"] >= a["t"] for a, b in pairwise(seen))
    assert min(errors) == pytest.approx(0.0 if clock is time.time else delay, abs=0.03)
    for picture in [*seen[-10:], stale]:
        assert picture["tracks"][0]["px"] == pytest.approx(car(picture["t"], began)["px"][0], abs=0.05)


def verdicts(status):
    return {name: sensor["verdict"] for name, sensor in status["sensors"].items()}


@pytest.mark.parametrize("error", [lambda t: min(t / 5, 1.0), lambda t: 3.0], ids=["gains", "starts ahead"])
def test_the_stray_of_three_clocks_is_named_and_the_others_are_fused(error):
    with Daemon({"sensors": dict.fromkeys("abc", LIDAR)}) as daemon:
        daemon.send(misdated(observe(CARS, 10, TRIO), error, "a"))
        status = daemon.status()
    assert [name for name, verdict in verdicts(status).items() if verdict == "wrong clock"] == ["a"]
    assert all(status["sensors"][name]["fused"] >= status["sensors"][name]["received"] - 4 for name in "bc")
    assert (status["tracks"], status["t"] < 10) == (len(CARS), True)


def test_poses_that_run_ahead_are_named_and_give_tracks():
    with Daemon({"sensors": {"a": LIDAR, "ego": EGO}}) as daemon:
        daemon.send(misdated(observe(CARS, 6, TRIO[:1], pose_period=0.02), lambda t: 0.6, "ego"))
        status = daemon.status()
    assert (status["tracks"], verdicts(status)["ego"]) == (len(CARS), "wrong clock")
    assert verdicts(status)["a"] != "wrong clock"


def test_both_of_two_clocks_that_disagree_are_named():
    with Daemon({"sensors": dict.fromkeys("ab", LIDAR)}) as daemon:
        daemon.send(misdated(observe(CARS, 6, TRIO[:2]), lambda t: 2.0, "a"))
        assert verdicts(daemon.status()) == dict.fromkeys("ab", "wrong clock")
        assert "either clock may be the wrong one" in daemon.wait_for_log("wrong clock")["detail"]


@pytest.mark.parametrize(("t", "cause"), [(1.799e9, "float32"), (0.0, "stands still at 0")])
def test_a_frozen_time_is_a_problem_with_a_cause(t, cause):
    with (
        Daemon({"sensors": {"lidar": LIDAR}}) as daemon,
        daemon.receiver("status") as statuses,
        zmq.Context() as context,
        context.socket(zmq.PUB) as sensor,
    ):
        sensor.linger, steps = 0, count()
        sensor.connect(daemon.input)

        def problems():
            step = next(steps) / 100
            sensor.send(msgpack.packb(car(step) | {"t": t + step * (t > 0)}, use_single_float=True))
            status = statuses.receive(0.08)
            return status and status["received"] and status["problems"]

        assert cause in wait_until(problems, 20)[0]
