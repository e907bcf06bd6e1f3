"""The sd_notify protocol. Outside systemd it does nothing."""

import os
import socket
import time
from contextlib import suppress


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        watched = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        microseconds = os.environ.get("WATCHDOG_USEC", "")
        self._watchdog_interval = int(microseconds) / 4e6 if watched and microseconds.isdigit() else 0.0
        self._watchdog_due = 0.0
        self._status = ""

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def status(self, text: str) -> None:
        """Sets the line that `systemctl status` shows."""
        if text != self._status:
            self._status = text
            self._send("STATUS=" + "".join(char if char.isprintable() else " " for char in text[:500]))

    def feed_watchdog(self, now: float) -> None:
        if self._watchdog_interval and now >= self._watchdog_due:
            self._watchdog_due = now + self._watchdog_interval
            self._send("WATCHDOG=1")

    def _send(self, text: str) -> None:
        if self._address:
            with suppress(OSError):
                self._socket.sendto(text.encode(), self._address)
