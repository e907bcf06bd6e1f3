"""fusiond.client against a real daemon."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from fusiond.client import NoDaemon, Receiver, Sender
from tests.processes import Daemon, next_fresh

SINGLE = {"tracker": {"single_object": True, "max_coast": 600.0}}


def lidar(t):
    return {"sensor": "lidar", "t": t, "px": 5.0, "py": 1.0}


def test_nothing_is_lost_to_a_slow_start_or_a_sudden_end():
    with Daemon(SINGLE, tcp=True) as daemon:
        for n in range(30):
            with daemon.receiver() as receiver:
                with daemon.sender() as sender:
                    assert sender.send(lidar(n / 10))
                assert next_fresh(receiver)["t"] == n / 10
        script = "import sys, fusiond.client as c; s = c.Sender(sys.argv[1], wait=60); s.send({}); "
        script += "assert 'numba' not in sys.modules"  # and exits without closing
        subprocess.run([sys.executable, "-c", script, daemon.input], check=True)
        daemon.status(lambda status: status["received"] == 31)


def test_a_receiver_times_out_or_skips_to_the_newest():
    with Daemon(SINGLE) as daemon, daemon.receiver("columns") as receiver:
        assert receiver.receive(0.01) is receiver.newest(0) is None
        daemon.send(lidar(n / 10) for n in range(50))
        daemon.status()
        seen = [receiver.newest(60)]
        while seen[-1]["t"] < 4.9:
            seen.append(receiver.newest(60))
        assert len(seen) < 25
        assert seen[-1]["px"] == pytest.approx([5.0])


def test_a_sender_says_what_it_cannot_deliver():
    with Daemon() as daemon, daemon.sender(paced=True) as paced:
        with pytest.raises(ValueError, match="limit of 64 MiB"):
            paced.send(lidar(0.0) | {"px": np.zeros(9_000_000)})
        with pytest.raises(TypeError, match="cannot hold a set"):
            paced.send({"px": {1.0}})
        for connect, endpoint in ((Sender, daemon.output), (Receiver, daemon.input)):
            with pytest.raises(NoDaemon, match="check the endpoint"):
                connect(endpoint, wait=1.0)
        daemon.stop(signal.SIGKILL)
        with pytest.raises(NoDaemon, match="stopped taking messages"):
            all(paced.send(lidar(n / 10)) for n in range(100))


def test_an_unknown_topic_is_refused():
    with pytest.raises(ValueError, match="'track' is not one of the topics"):
        Receiver("ipc:///nowhere", "track")
