"""Sends detections to a daemon and receives its tracks. Imports no numba."""

import atexit
import logging
import math
import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import zmq
from zmq.utils.monitor import recv_monitor_message

from fusiond import wire
from fusiond.keys import Credentials

__all__ = ["Credentials", "NoDaemon", "Receiver", "Sender"]

_Self = TypeVar("_Self", bound="_Connection")
_LINGER_MS = 2000
_WINDOW_BYTES = 64 << 10  # that a paced sender has under way, so that it delays live sensors little
_LOOK_INTERVAL = 0.01  # s between a sender's looks at whether the daemon is still there
_GREETING_WAIT = 0.25  # s by which a proxy may delay the daemon's greeting after its subscription
_STALL = 1.0  # s for which a live sender waits for room before it drops a message
_MAX_QUEUED_BYTES = 64 << 20  # of large messages that have not left a sender yet
_MANY_UNREAD = 100  # messages; with fewer, no queue of the usual length has been full
_NEWEST_WAIT = 1.0, 5.0  # s, least and most, for the daemon to say which message is its last
_NOBLOCK, _SNDMORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)  # pyzmq's enums are slow
_send = zmq.backend.Socket.send
_log = logging.getLogger(__name__)


class NoDaemon(ConnectionError):
    """No daemon answers at an endpoint."""


def _release(socket: "zmq.Socket[bytes]", pid: int) -> None:
    if os.getpid() == pid:  # a forked child has no I/O thread to wait for
        socket.close()
        socket.context.term()  # waits until what is queued has left, for LINGER at most


class _Connection:
    def __init__(self, kind: int, endpoint: str, credentials: Credentials | None) -> None:
        self.endpoint = endpoint
        self.socket: zmq.Socket[bytes] = zmq.Context().socket(kind)
        self._release = weakref.finalize(self, _release, self.socket, os.getpid())
        self.socket.linger = 0
        self.socket.ipv6 = "[" in endpoint
        wire.notice_dead_links(self.socket)
        if credentials:
            self.socket.curve_publickey, self.socket.curve_secretkey = credentials.public, credentials.secret
            self.socket.curve_serverkey = credentials.server

    def close(self) -> None:
        self._release()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _connect(self, side: str, wait: float, answered: Callable[[], bool]) -> None:
        """Connects, and waits until `answered`, which may block briefly, says that the daemon has."""
        events = zmq.EVENT_CONNECTED | zmq.EVENT_HANDSHAKE_FAILED_AUTH
        monitor = self.socket.get_monitor_socket(events)
        deadline, seen = time.monotonic() + wait, 0
        try:
            try:
                self.socket.connect(self.endpoint)
                while wait and not answered():
                    while monitor.poll(0):
                        seen |= recv_monitor_message(monitor)["event"]
                    if seen & zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                        raise NoDaemon(f"the daemon at {self.endpoint} does not allow this client's key")
                    if time.monotonic() > deadline:
                        raise NoDaemon(self._explain_silence(side, bool(seen)))
            finally:
                self.socket.disable_monitor()
                monitor.close(0)
        except zmq.ZMQError as error:
            self._release()
            raise NoDaemon(f"{self.endpoint!r} is neither tcp://HOST:PORT nor ipc://PATH") from error
        except BaseException:
            self._release()
            raise

    def _explain_silence(self, side: str, connected: bool) -> str:
        if connected:
            return (
                f"{self.endpoint} is open but does not answer as a daemon's {side} does: "
                "check the endpoint, and the CURVE keys if either end uses them"
            )
        path = self.endpoint.removeprefix("ipc://")
        if os.path.exists(path) and not os.access(path, os.W_OK):
            return f"{self.endpoint} is closed to this user; see security.ipc_access"
        return f"no daemon is listening at {self.endpoint}; start one with `fusiond run`"


class Sender(_Connection):
    """Sends input messages. So as to lose none, it waits `wait` seconds for the daemon or raises NoDaemon.

    A live sender outlasts restarts of the daemon, and with `wait=0` may start before it. A `paced` one is for
    stored data: it goes no faster than the daemon fuses, so none is shed, and raises NoDaemon if that stops.
    """

    def __init__(
        self,
        endpoint: str = wire.DEFAULT_INPUT,
        *,
        credentials: Credentials | None = None,
        wait: float = 5.0,
        paced: bool = False,
    ) -> None:
        super().__init__(zmq.XPUB, endpoint, credentials)
        self.dropped = 0  # messages for which `send` returned False
        self._paced, self._pack = paced, wire.Packer().message
        self._listening = self._gives_receipts = self._stalled = False
        self._awaited = b""
        self._next_look = self._greeting_due = 0.0
        self._unconfirmed = self._unconfirmed_bytes = 0
        self._in_doubt = 0  # unconfirmed messages whose connection has ended
        self._greetings = 0
        self._leaving: deque[tuple[zmq.MessageTracker, int]] = deque()  # large messages, and their sizes
        self.socket.immediate = True  # nothing is kept, to grow stale, while the daemon is away
        self.socket.xpub_nodrop = True
        self.socket.xpub_verbose = True  # else a new connection goes unreported while the old one is ending
        self.socket.sndtimeo = -1 if paced else int(_STALL * 1000)
        self._connect("input", wait, lambda: self._look(0.05))
        self.socket.linger = _LINGER_MS

    def send(self, message: Mapping[str, Any]) -> bool:
        """Sends one message, whose columns may be numpy arrays. False if no daemon is there to take it."""
        data = self._pack(message)
        wire.check_size(len(data))
        if not self._listening or time.monotonic() > self._next_look:
            self._look(0.0)
        if self._paced:
            self._send_paced(data)
            return True
        if self._listening:
            try:
                if len(data) < wire.LARGE_BYTES:
                    _send(self.socket, data, _NOBLOCK if self._stalled else 0)
                else:
                    self._send_large(data)
            except (zmq.Again, zmq.NotDone):
                pass
            else:
                self._stalled = False
                self._unconfirmed += 1
                return True
        if not self._stalled:
            _log.warning("no daemon takes messages at %s; dropping them until one does", self.endpoint)
        self._stalled = True
        self.dropped += 1
        return False

    def flush(self, timeout: float = 60.0) -> bool:
        """Waits until the daemon has dealt with everything sent so far, or raises NoDaemon.

        Returns False, without waiting, where no receipt can come back: behind a one-way forwarder.
        """
        deadline = time.monotonic() + timeout
        self._look(0.0)
        confirmable = self._expects_receipts()
        self._awaited, ask_at = wire.RECEIPT + os.urandom(8), 0.0
        while self._gives_receipts and self._awaited and not self._in_doubt:
            if (now := time.monotonic()) >= deadline:
                break
            if now >= ask_at:  # an overloaded daemon may drop the request
                with suppress(zmq.Again):
                    _send(self.socket, self._awaited, _NOBLOCK)
                    ask_at = now + 1.0
            self._look(0.05)
        if lost := self._in_doubt:
            self._in_doubt = 0
            detail = f"stopped taking messages before it had confirmed {lost} of them"
            raise NoDaemon(f"the daemon at {self.endpoint} {detail}")
        if self._awaited and (confirmable or not self._listening):
            raise NoDaemon(f"the daemon at {self.endpoint} stopped taking messages")
        self._unconfirmed = self._unconfirmed_bytes = 0
        return confirmable

    def close(self) -> None:
        """Lets what was sent arrive, then closes the socket."""
        try:
            if self._release.alive and (self._look(0.0) or self._in_doubt):
                self.flush(_LINGER_MS / 1000)
        except NoDaemon as error:
            _log.warning("%s; the last ones may be lost", error)
        finally:
            atexit.unregister(self._release)
            super().close()

    def _send_large(self, data: bytes) -> None:
        """Sends without a copy, and bounds the bytes that wait: ZeroMQ would queue a thousand such."""
        leaving, first = self._leaving, not self._leaving
        while leaving and (leaving[0][0].done or sum(size for _, size in leaving) > _MAX_QUEUED_BYTES):
            leaving[0][0].wait(-1 if self._paced else 0 if self._stalled else _STALL)
            leaving.popleft()
        frame = zmq.Frame(data, track=True, copy=False)
        if first:  # at exit, ahead of pyzmq's own handler, which frees what has not left yet
            atexit.register(self._release)
        _send(self.socket, frame, _NOBLOCK if self._stalled else 0, False, True)
        leaving.append((frame.tracker, len(data)))

    def _send_paced(self, data: bytes) -> None:
        if not self._listening or self._greetings > 1:
            raise NoDaemon(f"the daemon at {self.endpoint} stopped taking messages")
        if self._expects_receipts():
            _send(self.socket, wire.PACED, _SNDMORE)
        if len(data) < wire.LARGE_BYTES:
            _send(self.socket, data)
        else:
            self._send_large(data)
        self._unconfirmed += 1
        self._unconfirmed_bytes += len(data)
        if self._unconfirmed >= wire.PACED_WINDOW or self._unconfirmed_bytes >= _WINDOW_BYTES:
            self.flush()

    def _expects_receipts(self) -> bool:
        while not self._gives_receipts and (wait := self._greeting_due - time.monotonic()) > 0:
            self._look(wait)
        return self._gives_receipts

    def _look(self, timeout: float) -> bool:
        """Reads the subscriptions, receipts among them. Returns whether the daemon is listening."""
        while self.socket.poll(math.ceil(timeout * 1000)):
            frame, timeout = self.socket.recv(), 0.0
            subscribed, prefix = frame[:1] == b"\x01", frame[1:]
            if not prefix:
                self._listening, self._greeting_due = subscribed, time.monotonic() + _GREETING_WAIT
            elif prefix == self._awaited:
                self._awaited = b""
            elif prefix == wire.GREETING:
                if self._gives_receipts:  # the connection has ended, or another has taken its place
                    self._in_doubt, self._unconfirmed = self._in_doubt + self._unconfirmed, 0
                self._gives_receipts = subscribed
                self._greetings += subscribed
        self._next_look = time.monotonic() + _LOOK_INTERVAL
        return self._listening


class Receiver(_Connection):
    """Receives what a daemon publishes on one topic or several. Iterating gives the messages.

    Nothing published after this returns is missed: it waits `wait` seconds for the daemon or raises NoDaemon.
    It outlasts restarts of the daemon, and with `wait=0` may start before it.
    """

    def __init__(
        self,
        endpoint: str = wire.DEFAULT_OUTPUT,
        topics: str | Iterable[str] = "tracks",
        *,
        credentials: Credentials | None = None,
        wait: float = 5.0,
    ) -> None:
        self.topics = (topics,) if isinstance(topics, str) else tuple(topics)
        if unknown := [topic for topic in self.topics if topic not in wire.TOPICS]:
            raise ValueError(f"{unknown[0]!r} is not one of the topics {', '.join(wire.TOPICS)}")
        super().__init__(zmq.SUB, endpoint, credentials)
        self._names = {topic.encode(): topic for topic in self.topics}
        self._early: deque[tuple[str, bytes]] = deque()
        self._timeout_ms = -1
        self._probing = False
        self._read, self._many_unread = 0, _MANY_UNREAD  # messages since `newest` was last called
        for topic in self.topics:
            self.socket.subscribe(topic)
        self._connect("output", wait, self._answered)
        if self._probing:
            self.socket.unsubscribe("status")

    def receive(self, timeout: float | None = None) -> dict[str, Any] | None:
        """The next message, or None after `timeout` seconds without one."""
        received = self.receive_raw(timeout)
        return received and wire.decode_output(*received)

    def newest(self, timeout: float | None = None) -> dict[str, Any] | None:
        """As `receive`, but skips to the daemon's last message: for a consumer with a pace of its own."""
        received = self.receive_raw(timeout)
        while received and (newer := self.receive_raw(0)):
            received = newer
        if received and self._read >= self._many_unread:  # a full queue drops the newest, not the oldest
            least, most = _NEWEST_WAIT
            received = self._ask_for_last(
                received, most if timeout is None else min(max(timeout, least), most)
            )
        self._read = 0
        return received and wire.decode_output(*received)

    def receive_raw(self, timeout: float | None = None) -> tuple[str, bytes] | None:
        """The next message's topic and its msgpack bytes, or None after `timeout` seconds without one."""
        if self._early:
            return self._early.popleft()
        frames = self._receive_frames(timeout)
        return frames and (self._names[frames[0]], frames[1])

    def _receive_frames(self, timeout: float | None) -> tuple[bytes, bytes] | None:
        timeout_ms = -1 if timeout is None else math.ceil(min(max(timeout, 0.0), 2e6) * 1000)
        if timeout_ms != self._timeout_ms:
            self.socket.rcvtimeo = self._timeout_ms = timeout_ms
        try:
            frames = self.socket.recv(), self.socket.recv()
        except zmq.Again:
            return None
        self._read += 1
        return frames

    def _ask_for_last(self, received: tuple[str, bytes], wait: float) -> tuple[str, bytes]:
        """The daemon's last message on the topic of `received`, or else the last that comes."""
        topic, deadline, ask_at = received[0], time.monotonic() + wait, 0.0
        request = b"%b%b %b" % (wire.NEWEST, topic.encode(), os.urandom(8).hex().encode())
        try:
            while (now := time.monotonic()) < deadline:
                if now >= ask_at:  # the answer too is dropped if the queue is still full
                    self.socket.unsubscribe(request)
                    self.socket.subscribe(request)
                    ask_at = now + 0.1
                if frames := self._receive_frames(min(ask_at, deadline) - now):
                    if frames[0] == request:
                        self._many_unread = _MANY_UNREAD
                        return topic, frames[1]
                    received = self._names[frames[0]], frames[1]
        finally:
            self.socket.unsubscribe(request)
        self._many_unread = (
            5 * _MANY_UNREAD
        )  # as behind a forwarder: wait again only if its own queue was full
        return received

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.receive, None)

    def _answered(self) -> bool:
        # The daemon greets a subscriber to `status`, by when it has read the subscriptions sent before.
        if not self._probing and "status" not in self.topics:
            self.socket.subscribe("status")
            self._probing = True
        if not self.socket.poll(50):
            return False
        frames = self.socket.recv_multipart()
        if frames[0] in self._names:
            self._early.append((self._names[frames[0]], frames[-1]))
        return True
