"""The connections that the daemon makes to senders.

ZeroMQ would look a host name up in its one I/O thread, where every socket waits for the answer. So it is
given numeric addresses only, and each name is looked up in a thread of its own.
"""

import socket as net
import threading
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address

import zmq

from fusiond.config import ConfigError
from fusiond.daemon.access import Gate, events_of
from fusiond.daemon.logs import Throttle

RETRY_INTERVAL = 1.0  # s between look-ups of a name that leads to no sender
GIVEN_UP = 1.0  # s after a break by which ZeroMQ has tried again, unless a faulty frame caused it
_EVENTS = zmq.EVENT_CONNECTED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED


class _Target:
    """An endpoint of the configuration, and the numeric one that it stands for."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        self.address = None if endpoint.startswith("tcp://") else endpoint
        self.failure: str | None = None  # of the last look-up
        self.in_doubt = threading.Event()  # set it to have the name looked up again
        if self.address:
            return
        host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
        try:
            self.address = _address(host.strip("[]"), port)
        except ValueError:
            if "*" in host or "[" in host:
                raise ConfigError(f"input.connect: {endpoint!r} names no host") from None
            threading.Thread(target=self._look_up, args=(host, port), daemon=True).start()

    def _look_up(self, host: str, port: str) -> None:
        while True:
            try:
                found = net.getaddrinfo(host, None, type=net.SOCK_STREAM)
            except (OSError, UnicodeError) as error:
                self.failure = str(error)
            else:
                *_, (number, *_) = min(found, key=lambda entry: entry[0] != net.AF_INET)
                self.address, self.failure = _address(str(number), port), None
            self.in_doubt.clear()
            self.in_doubt.wait()


class Dialer:
    def __init__(self, socket: "zmq.Socket[bytes]", endpoints: Iterable[str], gate: Gate) -> None:
        self.disconnects = 0  # of all senders, whichever side connected
        self._socket, self._monitor, self._throttle = socket, gate.monitor(socket, _EVENTS), Throttle()
        self._targets = [_Target(endpoint) for endpoint in dict.fromkeys(endpoints)]
        self._dialled: dict[str, str] = {}  # the configured endpoint, by address
        self._linked: set[str] = set()
        self._broken_at: dict[str, float] = {}
        self._retry_due = 0.0
        self._follow_addresses()

    def tend(self, now: float) -> None:
        """Follows changes of address, and revives connections that ZeroMQ has given up. Call it often."""
        for event, _, address in events_of(self._monitor):
            self.disconnects += event == zmq.EVENT_DISCONNECTED
            self._linked.discard(address)
            self._broken_at.pop(address, None)
            if address in self._dialled and event == zmq.EVENT_CONNECTED:
                self._linked.add(address)
            elif address in self._dialled and event == zmq.EVENT_DISCONNECTED:
                self._broken_at[address] = now
        for address in [address for address, at in self._broken_at.items() if now - at > GIVEN_UP]:
            detail = "it sent a frame far above the limit of 64 MiB a message, or the CURVE keys do not match"
            endpoint = self._hang_up(address)
            self._throttle.warn(endpoint, "sender cut off", endpoint=endpoint, detail=detail)
        self._follow_addresses()
        if now >= self._retry_due:
            self._retry_due = now + RETRY_INTERVAL
            for target in self._targets:
                if target.address not in self._linked:
                    target.in_doubt.set()
                    if failure := target.failure:
                        endpoint = target.endpoint
                        self._throttle.warn(endpoint, "host not found", endpoint=endpoint, detail=failure)

    def reconnect(self) -> None:
        """Hangs up on the senders that it connected to, and connects again."""
        for address in list(self._dialled):
            self._hang_up(address)
        self._follow_addresses()

    def _follow_addresses(self) -> None:
        wanted = {address: target.endpoint for target in self._targets if (address := target.address)}
        for address in self._dialled.keys() - wanted.keys():
            self._hang_up(address)
        for address in wanted.keys() - self._dialled.keys():
            self._socket.ipv6 = "[" in address
            try:
                self._socket.connect(address)
            except zmq.ZMQError as error:
                raise ConfigError(f"input.connect: {error}") from None
            self._dialled[address] = wanted[address]

    def _hang_up(self, address: str) -> str:
        self._linked.discard(address)
        self._broken_at.pop(address, None)
        with suppress(zmq.ZMQError):
            self._socket.disconnect(address)
        return self._dialled.pop(address)


def _address(number: str, port: str) -> str:
    """The endpoint as ZeroMQ's events spell it. Raises ValueError if `number` is no IP address."""
    host = ip_address(number)
    return f"tcp://{host}:{int(port)}" if host.version == 4 else f"tcp://[{host}]:{int(port)}"
