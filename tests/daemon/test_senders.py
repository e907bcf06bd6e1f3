"""What the daemon sends upstream, and what a sender may conclude from it."""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import msgpack
import pytest
import zmq

from fusiond import wire
from fusiond.client import NoDaemon, Sender
from tests.conftest import ROOT
from tests.processes import Daemon, free_port, wait_until

TIMES = (n / 100 for n in count())


def lidar():
    return {"sensor": "lidar", "t": next(TIMES), "px": 5.0, "py": 1.0}


@pytest.fixture(scope="module")
def shared_daemon():
    with Daemon(tcp=True) as daemon:
        yield daemon


@pytest.fixture
def old_libzmq():
    """libzmq 4.3.2, which Ubuntu 20.04 has, out of a pyzmq wheel of its time."""
    folder = Path(sys.prefix, "pyzmq-19")
    if not folder.exists() and (uv := shutil.which("uv", path=f"{os.environ['PATH']}:{ROOT}/.uv/bin")):
        options = ["--python-version", "3.8", "--only-binary", ":all:", "--target", folder]
        subprocess.run([uv, "pip", "install", "--quiet", *options, "pyzmq==19.0.2"], cwd=sys.prefix)
    if not (found := list(folder.glob("pyzmq.libs/libzmq-*"))):
        pytest.skip("pyzmq 19.0.2 could not be fetched")
    ctypes.CDLL(next(folder.glob("pyzmq.libs/libsodium-*")))  # which it needs, and would not find
    library, version = ctypes.CDLL(found[0]), [ctypes.c_int() for _ in range(3)]
    library.zmq_version(*map(ctypes.byref, version))
    assert [part.value for part in version] == [4, 3, 2]
    library.zmq_ctx_new.restype = library.zmq_socket.restype = ctypes.c_void_p
    return library


def test_receipts_do_not_silence_a_pub_of_libzmq_4_3_2(shared_daemon, old_libzmq):
    context = ctypes.c_void_p(old_libzmq.zmq_ctx_new())
    sensor = ctypes.c_void_p(old_libzmq.zmq_socket(context, int(zmq.PUB)))
    old_libzmq.zmq_connect(sensor, shared_daemon.input.encode())

    def is_heard():
        data = msgpack.packb(lidar())
        old_libzmq.zmq_send(sensor, data, ctypes.c_size_t(len(data)), 0)
        return pictures.receive(0.05)

    with shared_daemon.receiver("detections") as pictures, shared_daemon.sender() as other:
        for _ in range(10):
            wait_until(is_heard, 20)
            assert other.flush()
            while pictures.receive(0.05):
                pass
    old_libzmq.zmq_close(sensor)
    old_libzmq.zmq_ctx_term(context)


def test_a_pub_gets_nothing_but_subscriptions_and_is_left_with_two(shared_daemon):
    """The peer speaks ZMTP 3.0 over plain TCP, and so sees what any other implementation would."""
    ready = b"\x05READY\x0bSocket-Type\x00\x00\x00\x03PUB"
    greeting = (b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0")
    with (
        socket.create_connection(("127.0.0.1", int(shared_daemon.input.rpartition(":")[2])), 60) as peer,
        peer.makefile("rb") as stream,
    ):

        def frame():
            flags, size = stream.read(2)
            return flags, stream.read(size)

        peer.sendall(greeting)
        stream.read(64)
        peer.sendall(bytes([4, len(ready)]) + ready)
        assert frame()[1].endswith(b"\x03SUB")
        assert [frame(), frame()] == [(0, b"\x01"), (0, b"\x01" + wire.GREETING)]
        shared_daemon.send(lidar() for _ in range(40))
        request = wire.RECEIPT + b"mine"
        peer.sendall(bytes([0, len(request)]) + request)
        frames = list(iter(frame, (0, b"\x00" + request)))
    assert frames.pop() == (0, b"\x01" + request)
    assert len(frames) >= 4
    for (_, subscription), cancellation in zip(frames[::2], frames[1::2], strict=True):
        assert subscription.startswith(b"\x01" + wire.RECEIPT)
        assert cancellation == (0, b"\x00" + subscription[1:])


@contextmanager
def proxy(kind, daemon):
    """An XSUB in front of the daemon. It passes subscriptions on if its other socket is an XPUB."""
    context, endpoint = zmq.Context(), f"ipc://{daemon.folder}/proxy"
    front, back = context.socket(zmq.XSUB), context.socket(zmq.XPUB)
    front.bind(endpoint)
    back.connect(daemon.input)

    def forward():
        with suppress(zmq.ContextTerminated), front, back:
            front.linger = back.linger = 0
            if kind == "both ways":
                zmq.proxy(front, back)
            front.send(back.recv())
            while True:
                back.send_multipart(front.recv_multipart())

    thread = threading.Thread(target=forward)
    thread.start()
    try:
        yield endpoint
    finally:
        context.term()
        thread.join()


@pytest.mark.parametrize("paced", [False, True])
@pytest.mark.parametrize("kind", ["one way", "both ways"])
def test_behind_a_proxy_flush_says_whether_it_could_confirm(shared_daemon, kind, paced):
    before = shared_daemon.status()["received"]
    with proxy(kind, shared_daemon) as endpoint, Sender(endpoint, wait=60, paced=paced) as sender:
        assert all(sender.send(lidar()) for _ in range(50))
        assert sender.flush() == (kind == "both ways")
        status = shared_daemon.status(lambda status: status["received"] == before + 50)
    assert not status["refused"]


def test_an_idle_sender_knows_which_messages_died_with_the_daemon(caplog):
    with (
        Daemon(tcp=True) as daemon,
        daemon.sender() as unlucky,
        daemon.sender() as closing,
        daemon.sender() as confirmed,
    ):
        confirmed.send(lidar())
        assert confirmed.flush()
        daemon.process.send_signal(signal.SIGSTOP)
        assert all(sender.send(lidar()) for sender in 5 * [unlucky] + [closing])
        daemon.stop(signal.SIGKILL)
        daemon.start()
        port = f"{int(daemon.input.rpartition(':')[2]):04X}"
        wait_until(lambda: Path("/proc/net/tcp").read_text().count(f":{port} 01 ") == 3)  # all are back
        with pytest.raises(NoDaemon, match="confirmed 5 of them"):
            unlucky.flush()
        for sender in (unlucky, confirmed):
            wait_until(lambda sender=sender: sender.send(lidar()))
        assert confirmed.flush()
        assert unlucky.flush()
        assert daemon.status()["fused"] == 2
        closing.close()
        assert "confirmed 1 of them" in caplog.text


def test_a_sensor_at_localhost_may_restart_without_blame():
    port = free_port()
    with Daemon({"input": {"connect": [f"tcp://localhost:{port}"]}}) as daemon:
        for fused in (1, 2):
            with zmq.Context() as context, context.socket(zmq.XPUB) as sensor:
                sensor.bind(f"tcp://127.0.0.1:{port}")
                sensor.recv()
                sensor.send(msgpack.packb(lidar()))
                left_at = daemon.status(lambda status, fused=fused: status["fused"] == fused)["uptime"]
            daemon.status(lambda status, at=left_at: status["uptime"] > at + 2.5 * (status["fused"] == 1))
        assert not daemon.logs("sender cut off")


def test_an_ipc_path_is_refused_where_no_socket_could_have_it(run, tmp_path):
    for size, status in ((107, 0), (108, 2)):
        (tmp_path / "c.toml").write_text(f'[input]\nbind = ["ipc:///é{"x" * (size - 3)}"]')
        outcome = run("check", tmp_path / "c.toml")
        assert outcome.status == status
    assert "108 bytes, above the limit of 107" in outcome.err
