"""Consumers that fall behind."""

from contextlib import ExitStack
from itertools import count

import msgspec
import numpy as np
import pytest
import zmq

from fusiond.daemon.laggards import CHECK_BYTES, Lag
from tests.processes import Daemon

HEADER = msgspec.msgpack.Decoder(
    msgspec.defstruct("Header", ["t", ("stale", bool, False)])
)  # skips the tracks


def test_newest_is_the_current_message_however_many_went_unread():
    with (
        Daemon({"tracker": {"single_object": True}}) as daemon,
        daemon.receiver("tracks") as tracks,
        daemon.receiver("columns") as columns,
        daemon.receiver("detections") as detections,
    ):
        daemon.send({"sensor": "lidar", "t": n / 1000, "px": 5.0, "py": 1.0} for n in range(4001))
        assert [columns.receive(60)["t"] for _ in range(900)][-1] < 1  # which makes room, but for old ones
        for receiver in (tracks, columns, detections):
            assert receiver.newest(60)["t"] == 4.0
            assert (receiver.newest(0.05) or {"t": 4.0})["t"] == 4.0


@pytest.mark.parametrize("tcp", [False, True], ids=["ipc", "tcp"])
def test_stalled_consumers_cost_a_bounded_memory_and_nobody_else_a_picture(tcp):
    px, py = 20.0 * np.mgrid[1:41, 1:26].reshape(2, -1)
    times = (n / 10 for n in count())
    with (
        Daemon(tcp=tcp) as daemon,
        daemon.sender() as sender,
        daemon.receiver() as healthy,
        zmq.Context() as context,
        ExitStack() as sockets,
    ):

        def publish(pictures):
            for _ in range(pictures):
                sender.send({"sensor": "lidar", "t": (t := next(times)), "px": px, "py": py})
                while (picture := HEADER.decode(healthy.receive_raw(60)[1])).t != t:
                    assert picture.stale
            return t

        publish(20)
        assert daemon.status()["tracks"] == 1000
        before, stalled = daemon.megabytes("VmRSS"), []
        for _ in range(8):  # one after another, so that their queues share few pictures
            stalled.append(sockets.enter_context(context.socket(zmq.SUB)))
            stalled[-1].rcvhwm, stalled[-1].linger = 1, 0
            stalled[-1].subscribe(b"tracks")
            stalled[-1].connect(daemon.output)
            t = publish(100)
        assert daemon.megabytes("VmHWM") < before + 90  # 800 pictures are over 200 MB
        assert daemon.status()["consumers_cut_off"] >= 4
        assert daemon.logs("consumer cut off")
        while not stalled[0].poll(50) or HEADER.decode(stalled[0].recv_multipart()[1]).t <= t:
            publish(1)  # until the first is back, by itself


def test_a_moment_of_room_does_not_clear_a_long_lag_but_lasting_room_does():
    lag = Lag()
    for check in range(40):
        lag.note(CHECK_BYTES, 250_000, has_room=check == 30)
    assert lag.total > 32 * CHECK_BYTES
    for _ in range(10):
        lag.note(CHECK_BYTES, 250_000, has_room=True)
    assert lag.total == 0


def test_a_consumer_that_keeps_up_with_pictures_larger_than_its_buffer_gains_no_lag():
    lag, size = Lag(), 10 * CHECK_BYTES
    for check in range(300):  # two topics, of which the second finds the connection full
        lag.note(size, size, has_room=check % 2 == 0)
        assert lag.total <= size
