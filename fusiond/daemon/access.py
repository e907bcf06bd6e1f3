"""Who may reach the daemon: CURVE with a list of clients, and ipc paths that are its alone."""

import errno
import fcntl
import os
import socket as unix
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

from fusiond import keys, wire
from fusiond.config import ConfigError
from fusiond.config.service import SecurityConfig
from fusiond.daemon.logs import Throttle

CLOSING_TIME = 5.0  # s


class Keyring:
    """The keys that a configuration names. `folder` is where its relative paths start."""

    def __init__(self, settings: SecurityConfig, folder: Path) -> None:
        self.pair: tuple[bytes, bytes] | None = None
        self.allowed: frozenset[bytes] = frozenset()
        if settings.secret_key is None:
            return
        key = "security.secret_key"
        try:
            self.pair = keys.read_pair(folder / settings.secret_key)
            key = "security.allowed_clients"
            clients = [keys.read_public(client, folder) for client in settings.allowed_clients]
        except keys.BadKey as error:
            raise ConfigError(f"{key}: {error}") from None
        self.allowed = frozenset([self.pair[0], *clients])


class Gate:
    """Makes and binds the daemon's sockets. `cleanup` closes them."""

    def __init__(self, settings: SecurityConfig, keyring: Keyring, cleanup: ExitStack) -> None:
        self.keyring = keyring
        self.turned_away = 0
        self._cleanup, self._throttle = cleanup, Throttle()
        self._listening: dict[tuple[zmq.Socket[bytes], str], str] = {}  # by what name to unbind each
        self._umask = 0o117 if settings.ipc_access == "group" else 0o177
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        cleanup.callback(self._context.term)
        if keyring.pair:  # without a ZAP handler, CURVE would admit any key
            from zmq.auth.thread import ThreadAuthenticator

            authenticator = ThreadAuthenticator(self._context)
            authenticator.configure_curve_callback("fusiond", self)
            authenticator.start()
            cleanup.callback(authenticator.stop)

    def callback(self, domain: str, key: bytes) -> bool:
        """Whether a client's key is allowed. pyzmq calls this from its own thread."""
        if key not in self.keyring.allowed:
            self.turned_away += 1
            self._throttle.warn("key", "client turned away", key=key.decode())
        return key in self.keyring.allowed

    def socket(self, kind: int, linger_ms: int = 0) -> "zmq.Socket[bytes]":
        socket = self._context.socket(kind)
        self._cleanup.callback(socket.close, linger_ms)
        wire.notice_dead_links(socket)
        if self.keyring.pair:
            socket.curve_publickey, socket.curve_secretkey = self.keyring.pair
            socket.curve_server, socket.zap_domain = True, b"fusiond"
        return socket

    def monitor(self, socket: "zmq.Socket[bytes]", events: int) -> "zmq.Socket[bytes]":
        """A socket that reports `events` of another, and must be read regularly."""
        address = f"inproc://monitor-{id(socket)}"
        socket.monitor(address, events)
        monitor = self._context.socket(zmq.PAIR)
        monitor.rcvhwm = 0  # a full queue would block all I/O
        monitor.connect(address)
        self._cleanup.callback(monitor.close, 0)
        self._cleanup.callback(socket.disable_monitor)
        return monitor

    def bind(self, socket: "zmq.Socket[bytes]", endpoint: str) -> None:
        """Raises OSError, naming the endpoint, if it cannot be had."""
        try:
            if path := _path_of(endpoint):
                self._claim(path)
            self._listen(socket, endpoint)
        except (OSError, zmq.ZMQError) as error:
            reason = error.strerror if isinstance(error, OSError) else zmq.strerror(error.errno or 0)
            hint = "; is another fusiond running?" if error.errno == errno.EADDRINUSE else ""
            raise OSError(f"cannot bind {endpoint}: {reason or error}{hint}") from None
        if path:
            self._cleanup.callback(path.unlink, missing_ok=True)

    def listens_at(self, socket: "zmq.Socket[bytes]", name: Any) -> bool:
        """Whether a connection whose `getsockname` is `name` came in through `socket`."""
        addresses = [address for (owner, _), address in self._listening.items() if owner is socket]
        if isinstance(name, tuple):
            return any(address.startswith("tcp") and address.endswith(f":{name[1]}") for address in addresses)
        return "ipc://" + os.fsdecode(name).replace("\0", "@", 1) in addresses

    def hang_up(self) -> None:
        """Ends every connection that came in, as a key is checked only when one is made."""
        for (socket, endpoint), address in list(self._listening.items()):
            socket.unbind(address)
            deadline = time.monotonic() + CLOSING_TIME
            while True:  # the old listener closes in ZeroMQ's own thread
                try:
                    self._listen(socket, endpoint)
                    break
                except (OSError, zmq.ZMQError) as error:
                    if time.monotonic() > deadline:
                        raise OSError(f"cannot bind {endpoint} again: {error}") from None
                    time.sleep(0.002)

    def _claim(self, path: Path) -> None:
        if os.path.lexists(path) and not path.is_socket():
            raise OSError("a file that is no socket is in the way")
        lock = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        self._cleanup.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _in_use() from None

    def _listen(self, socket: "zmq.Socket[bytes]", endpoint: str) -> None:
        if path := _path_of(endpoint):  # ZeroMQ would replace whatever is there, in use or not
            with unix.socket(unix.AF_UNIX, unix.SOCK_STREAM | unix.SOCK_NONBLOCK) as probe:
                if probe.connect_ex(str(path)) not in (errno.ENOENT, errno.ECONNREFUSED):
                    raise _in_use()
        socket.ipv6 = "[" in endpoint
        previous = os.umask(self._umask)  # a chmod afterwards would leave a moment open
        try:
            socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))
        finally:
            os.umask(previous)
        self._listening[socket, endpoint] = socket.get_string(zmq.LAST_ENDPOINT)


def events_of(monitor: "zmq.Socket[bytes]") -> Iterator[tuple[int, int, str]]:
    """Each waiting event of `Gate.monitor`, with its value and endpoint."""
    while monitor.poll(0):
        event = recv_monitor_message(monitor)
        yield event["event"], int(event["value"]), event["endpoint"].decode(errors="replace")


def _path_of(endpoint: str) -> Path | None:
    has_file = endpoint.startswith("ipc://") and not endpoint.startswith("ipc://@")
    return Path(endpoint.removeprefix("ipc://")) if has_file else None


def _in_use() -> OSError:
    return OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
