"""Shedding on a simulated clock, then floods, limits and stuck consumers on real sockets."""

import heapq
import time
from collections import defaultdict
from itertools import count

import msgpack
import numpy as np
import pytest
import zmq

from fusiond import wire
from fusiond.daemon import backlog
from fusiond.sim import Scene
from tests.processes import Daemon, free_port, next_fresh, wait_until


def simulate(monkeypatch, seconds, topic=b"", **senders):
    """Serves sensors given as (messages a second, cost of each). Returns (time, wait) of those served."""
    clock, served = [0.0], defaultdict(list)

    def handle(topic, body):
        message = msgpack.unpackb(body)
        served[message["sensor"]].append((clock[0], clock[0] - message["t"]))
        clock[0] += senders[message["sensor"]][1]

    monkeypatch.setattr(backlog, "monotonic", lambda: clock[0])
    queue = backlog.Backlog(handle)
    queue.configure(senders, None, 0.5)
    sent = [[(n / rate, name) for n in range(int(seconds * rate))] for name, (rate, _) in senders.items()]
    for t, name in heapq.merge(*sent):
        while queue.queue and clock[0] < t:
            queue.serve(clock[0], 0.003)
        clock[0] = max(clock[0], t)
        queue.add(topic, msgpack.packb({"t": t, "sensor": name}), t)
    while queue.queue:
        queue.serve(clock[0], 0.003)
    for name, messages in zip(senders, sent, strict=True):
        assert len(served[name]) + queue.shed[name] == len(messages)
    return {name: np.array(times) for name, times in served.items()}, queue.shed


@pytest.mark.parametrize("floods", [1, 2, 8, 60])
def test_floods_share_the_engine_stay_current_and_cost_a_modest_sensor_nothing(monkeypatch, floods):
    flooding = {f"flood{n}": (10_000 / floods * (1 + n % 2), 0.001) for n in range(floods)}
    served, shed = simulate(monkeypatch, 3.0, modest=(5, 0.001), **flooding)
    assert shed["modest"] == 0
    for times in served.values():
        assert times[:, 1].max() < 0.6
        assert times[times[:, 0] > 1.5, 1].max() < 0.15
    shares = [(served[name][:, 0] > 1.5).sum() for name in flooding]
    assert min(shares) > 0.6 * max(shares)
    assert sum(shares) > 1400


def test_a_flood_of_cheap_messages_does_not_displace_a_sensor_with_dear_ones(monkeypatch):
    _, shed = simulate(monkeypatch, 3.0, flood=(20_000, 0.0002), dear=(10, 0.03))
    assert shed["dear"] == 0 < shed["flood"]


def test_a_passing_burst_and_stored_data_are_not_shed(monkeypatch):
    assert simulate(monkeypatch, 0.04, lidar=(10_000, 0.001))[1]["lidar"] == 0
    assert simulate(monkeypatch, 0.32, wire.PACED, lidar=(100, 0.2))[1]["lidar"] == 0


def test_the_backlog_is_bounded_in_bytes():
    handled = []
    queue = backlog.Backlog(lambda topic, body: handled.append(body))
    body = bytes(1 << 15)
    for added in count():
        if queue.full:
            break
        queue.add(b"", body, time.monotonic())
        assert added < 2100
    queue.serve(time.monotonic(), 1e-9)
    assert (queue.shed[None], len(handled), queue.full) == (1, 1, False)


def test_clouds_past_the_bound_are_shed_oldest_first_but_for_each_sensors_newest():
    handled = []
    queue = backlog.Backlog(lambda topic, body: handled.append(wire.decode(body)))
    queue.configure(["roof", "rear", "radar"], None, 60.0)
    for t, sensor in enumerate(["radar", "rear", "roof", "roof", "radar", "roof"]):
        points = bytes(0 if sensor == "radar" else 30 << 20)
        queue.add(b"", msgpack.packb({"points": points, "sensor": sensor, "t": t}), time.monotonic() + 60)
        assert sum(len(entry[-1]) for entry in queue.queue) < 64 << 20
        assert not queue.full
    queue.serve(time.monotonic(), 60.0)
    assert [message["t"] for message in handled] == [0, 1, 4, 5]
    assert queue.shed["roof"] == 2


def test_a_real_flood_is_shed_and_counted_and_spares_the_other_sensor():
    places = np.random.default_rng(0).uniform(-500, 500, (2, 2000))
    flood = {"sensor": "lidar", "px": places[0], "py": places[1]}
    with Daemon({"input": {"max_wait": 0.02}}) as daemon, daemon.sender() as lidar, daemon.sender() as radar:
        sent = 0
        for n in range(2000):
            sent += lidar.send(flood | {"t": n / 1000, "seq": n})
            if n % 200 == 0:
                sent += radar.send({"sensor": "radar", "t": n / 1000, "rho": 5.0, "phi": 0.0})
                radar.flush()
        lidar.flush()
        status = daemon.status()
        assert (
            sent == status["received"] == status["fused"] + status["shed"] + sum(status["refused"].values())
        )
        assert status["sensors"]["lidar"]["shed"] > 100
        assert status["sensors"]["lidar"]["lost"] == status["sensors"]["radar"]["shed"] == 0
        assert (status["t"], status["backlog"]) == (1.999, 0)
        daemon.wait_for_log("overload over")
        assert daemon.logs("overloaded")


def test_a_stuck_consumer_costs_another_no_picture():
    scene = Scene(seed=1, objects=200, duration=20, form="bins")
    with (
        Daemon(scene.config() | {"output": {"queue": 16}}) as daemon,
        zmq.Context() as context,
        context.socket(zmq.SUB) as stuck,
        daemon.sender() as sender,
        daemon.receiver() as receiver,
    ):
        stuck.rcvhwm = 1
        stuck.subscribe(b"")
        stuck.connect(daemon.output)
        stuck.recv_multipart()
        for message in scene.messages():
            sender.send(message)
            assert next_fresh(receiver)["t"] == message["t"]
        assert daemon.stop() == 0
        assert len(list(iter(lambda: stuck.poll(100) and stuck.recv_multipart(), 0))) < 100


@pytest.mark.parametrize("binds", [False, True], ids=["sender connects", "sender binds"])
def test_past_each_limit_the_refusal_names_it_and_the_sender_is_heard_again(binds):
    remote, times = f"tcp://127.0.0.1:{free_port()}", count()
    with (
        Daemon({"input": {"connect": [remote]}}) as daemon,
        zmq.Context() as context,
        context.socket(zmq.XPUB) as socket,
    ):
        socket.linger, socket.immediate = 0, True
        socket.bind(remote) if binds else socket.connect(daemon.input)
        changes = (frame for frame in iter(socket.recv, None) if len(frame) == 1)
        assert next(changes) == b"\x01"

        def send(rows, **more):
            zeros = bytes(8 * rows)
            socket.send(
                msgpack.packb({"sensor": "lidar", "t": next(times) / 10, "px": zeros, "py": zeros} | more)
            )

        send(1, padding=bytes(64 << 20))
        send(50_001)
        send(50_000)  # all on one spot
        send(50_000)
        status = daemon.status(lambda status: status["fused"] == 2)
        assert status["refused"] == {"too_large": 1, "too_many_detections": 1}
        size, detections = (line["detail"] for line in wait_until(lambda: daemon.logs("refused")))
        assert "limit of 64 MiB" in size
        assert "limit of 50000" in detections

        send(1, padding=bytes(129 << 20))  # ZeroMQ itself hangs up on this one
        assert (next(changes), next(changes)) == (b"\x00", b"\x01")
        send(1)
        daemon.status(lambda status: status["fused"] == 3 and status["disconnects"] >= 1)


def test_a_full_table_of_tracks_is_reported():
    scene = Scene(seed=1, objects=10, duration=1)
    with Daemon(scene.config() | {"tracker": {"max_tracks": 4}}) as daemon:
        daemon.send(scene.messages())
        status = daemon.status()
        assert status["tracks"] <= 4
        assert any("limit of 4 tracks" in problem for problem in status["problems"])
