"""CURVE, ipc paths, and the refusal to bind beyond loopback."""

import socket
import stat
from pathlib import Path

import msgpack
import pytest
import zmq

from fusiond import ConfigError, keys, load_config
from fusiond.client import Credentials, NoDaemon
from tests.processes import Daemon, free_port, fusiond, next_fresh, wait_until


def lidar(t):
    return {"sensor": "lidar", "t": t, "px": 5.0, "py": 1.0}


def secured(daemon, *allowed, **tables):
    """Gives the daemon keys, and returns each client's credentials."""
    for name in ("daemon", "alice", "bob"):
        if not (daemon.folder / f"{name}.key").exists():
            keys.generate(daemon.folder / name)
    security = {"secret_key": "daemon.key_secret", "allowed_clients": [f"{name}.key" for name in allowed]}
    daemon.configure({"security": security} | tables)
    server = daemon.folder / "daemon.key"
    return [Credentials.load(daemon.folder / f"{name}.key_secret", server) for name in ("alice", "bob")]


@pytest.fixture
def context():
    context = zmq.Context()
    yield context
    context.destroy(0)


def plain(context, kind, credentials):
    """A socket that tries its luck without fusiond's client."""
    connection = context.socket(kind)
    connection.linger = 0
    if credentials:
        connection.curve_publickey, connection.curve_secretkey = credentials.public, credentials.secret
        connection.curve_serverkey = credentials.server
    if kind == zmq.SUB:
        connection.subscribe(b"")
    return connection


def test_a_client_without_an_allowed_key_can_neither_send_nor_receive(tmp_path, context):
    daemon = Daemon(tcp=True)
    daemon.credentials, bob = secured(daemon, "alice")
    with daemon, daemon.sender() as sender, daemon.receiver() as receiver:
        senders = [plain(context, zmq.PUB, credentials) for credentials in (bob, None)]
        receivers = [plain(context, zmq.SUB, credentials) for credentials in (bob, None)]
        for connection in senders + receivers:
            connection.connect(daemon.input if connection in senders else daemon.output)
        daemon.status(lambda status: status["turned_away"] >= 2)
        for n in range(20):
            for connection in senders:
                connection.send(msgpack.packb(lidar(n + 0.05)))
            sender.send(lidar(n / 10))
            assert next_fresh(receiver)["t"] == n / 10
        assert daemon.status()["received"] == 20
        assert not any(connection.poll(100) for connection in receivers)
        assert daemon.wait_for_log("client turned away")["key"] == bob.public.decode()
        for connect in (daemon.sender, daemon.receiver):
            with pytest.raises(NoDaemon, match="does not allow this client's key"):
                connect(credentials=bob)
        with pytest.raises(NoDaemon, match="CURVE keys"):
            daemon.receiver(credentials=None, wait=1.5)

        alice = ["--key", daemon.folder / "alice.key_secret", "--server-key", daemon.folder / "daemon.key"]
        (tmp_path / "in.jsonl").write_text('{"sensor": "lidar", "t": 2.0, "px": 5, "py": 1}')
        assert fusiond("replay", tmp_path / "in.jsonl", "--endpoint", daemon.input, *alice).returncode == 0
        echoed = fusiond("echo", "--topic", "status", "--count", 1, "--endpoint", daemon.output, *alice)
        assert '"received":21' in echoed.stdout
        assert fusiond("status", "--alive", "--config", daemon.config).returncode == 0


@pytest.mark.parametrize("tcp", [True, False])
def test_a_reload_admits_a_key_and_cuts_off_a_removed_one(tcp, context):
    daemon = Daemon(tcp=tcp)
    remote = f"tcp://127.0.0.1:{free_port()}"
    tables = {"input": {"connect": [remote]}}
    daemon.credentials, bob = secured(daemon, "alice", **tables)
    with daemon, daemon.receiver("status") as staying:
        secured(daemon, "alice", "bob", **tables)
        assert daemon.reload()["event"] == "reloaded"
        binding = plain(context, zmq.XPUB, bob)  # a sensor to which the daemon connects
        binding.bind(remote)
        assert binding.recv() == b"\x01"
        binding.send(msgpack.packb(lidar(0.0)))
        with daemon.sender(credentials=bob) as sender, daemon.receiver("status", credentials=bob) as leaving:
            sender.send(lidar(0.1))
            daemon.status(lambda status: status["received"] == 2)
            secured(daemon, "alice", **tables)
            assert daemon.reload()["event"] == "reloaded"
            assert b"\x00" in iter(binding.recv, None)
            wait_until(lambda: not sender.send({}))
            daemon.send([lidar(0.2)])
            assert next(status for status in staying if status["t"] == 0.2)["fused"] == 3
            assert all(status["t"] != 0.2 for status in iter(lambda: leaving.receive(0.1), None))


@pytest.mark.parametrize(("access", "mode"), [("user", 0o600), ("group", 0o660)])
def test_an_ipc_path_is_private_and_locked_against_a_second_daemon(access, mode):
    with Daemon({"security": {"ipc_access": access}}) as daemon:
        for side in ("in", "out"):
            assert stat.S_IMODE((daemon.folder / side).stat().st_mode) == mode
        second = fusiond("run", "--config", daemon.config)
        assert second.returncode == 1
        assert "is another fusiond running?" in second.stderr
        daemon.send([lidar(0.0)])
        assert daemon.status()["fused"] == 1


def test_what_else_is_at_an_ipc_path_is_left_alone():
    daemon = Daemon()
    path = Path(daemon.input.removeprefix("ipc://"))
    with daemon.running(), socket.socket(socket.AF_UNIX) as listener:
        path.write_text("precious")
        assert "no socket is in the way" in fusiond("run", "--config", daemon.config).stderr
        assert path.read_text() == "precious"
        path.unlink()
        listener.bind(str(path))
        listener.listen()
        inode = path.stat().st_ino
        assert "already in use" in fusiond("run", "--config", daemon.config).stderr
        assert path.stat().st_ino == inode


@pytest.mark.parametrize("side", ["input", "output"])
@pytest.mark.parametrize(
    "endpoint", ["tcp://*:7000", "tcp://0.0.0.0:7000", "tcp://[::]:7000", "tcp://eth0:7000", "ipc://@hidden"]
)
def test_a_configuration_that_opens_a_door_has_to_say_so(side, endpoint):
    tables = {side: {"bind": [endpoint]}}
    with pytest.raises(ConfigError, match=rf"{side}\.bind: .* is open to anyone"):
        load_config(tables)
    for security in ({"trusted_network": True}, {"secret_key": "daemon.key_secret"}):
        assert getattr(load_config(tables | {"security": security}), side).bind == (endpoint,)


def test_settings_that_only_look_safe_are_refused():
    with pytest.raises(ConfigError, match="keeps nobody out"):
        load_config({"security": {"allowed_clients": ["alice.key"]}})
    with pytest.raises(ConfigError, match="CURVE does not cover HTTP"):
        load_config({"metrics": {"enabled": True, "host": "0.0.0.0"}, "security": {"secret_key": "key"}})


def test_keygen_keeps_the_secret_private_and_replaces_nothing(tmp_path):
    printed = fusiond("keygen", tmp_path / "radar.1").stdout.strip()
    secret = tmp_path / "radar.1.key_secret"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    pair = keys.read_pair(secret)
    assert (
        pair[0] == printed.encode() == keys.read_public("radar.1.key", tmp_path) == keys.read_public(printed)
    )
    assert fusiond("keygen", tmp_path / "radar.1").returncode == 2
    assert keys.read_pair(secret) == pair
    (tmp_path / "c.toml").write_text('[security]\nsecret_key = "radar.1.key"')
    assert "holds no secret key" in fusiond("check", tmp_path / "c.toml").stderr
