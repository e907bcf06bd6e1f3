"""Faults of the network. test_network.py runs these in namespaces of their own, with loopback alone."""

import fcntl
import socket
import struct
import subprocess
from itertools import count

import msgpack
import pytest
import zmq

from tests.processes import Daemon, wait_until

TIMES = (n / 100 for n in count())
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def lidar():
    return {"sensor": "lidar", "t": next(TIMES), "px": 5.0, "py": 1.0}


def set_loopback(flags):
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", flags))


@pytest.fixture(autouse=True)
def own_network():
    with open("/proc/net/route") as routes:
        assert not routes.readlines()[1:], "this is not a network namespace of the test's own"
    set_loopback(IFF_UP)


def test_a_mute_name_server_delays_nobody_and_a_changed_address_is_followed(tmp_path):
    files = {"resolv.conf": "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n"}
    files["hosts"] = "127.0.0.2 moving.test\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        subprocess.run(["mount", "--bind", tmp_path / name, f"/etc/{name}"], check=True)
    with socket.socket(type=socket.SOCK_DGRAM) as name_server:
        name_server.bind(("127.0.0.1", 53))
        name_server.settimeout(60)
        with Daemon({"input": {"connect": ["tcp://slow.test:7000", "tcp://moving.test:7000"]}}) as daemon:
            assert b"slow" in name_server.recv(512)  # and it waits 150 s for the answer
            for fused, address in enumerate(("127.0.0.2", "127.0.0.3"), 1):
                (tmp_path / "hosts").write_text(f"{address} moving.test\n")
                with zmq.Context() as context, context.socket(zmq.XPUB) as sensor:
                    sensor.bind(f"tcp://{address}:7000")
                    assert sensor.poll(25_000)
                    sensor.send(msgpack.packb(lidar()))
                    daemon.status(lambda status, fused=fused: status["fused"] == fused, 25)
            assert daemon.stop() == 0


def test_both_ends_notice_a_link_that_dies_with_data_unacknowledged():
    remote = "tcp://127.0.0.1:7001"
    daemon = Daemon()
    daemon.configure({"input": {"bind": [daemon.input, remote]}})
    local, daemon.input = daemon.input, remote
    with daemon, daemon.sender() as sender:
        assert sender.flush()
        set_loopback(0)
        daemon.input = local
        daemon.send([lidar()])  # its receipt goes down the dead link too
        wait_until(lambda: not sender.send(lidar()), 40)
        daemon.status(lambda status: status["disconnects"] >= 2, 40)
        set_loopback(IFF_UP)
        wait_until(lambda: sender.send(lidar()))
        with pytest.raises(ConnectionError, match="before it had confirmed"):
            sender.flush()
        assert sender.flush()
        assert daemon.status()["received"] == 2
