"""Loads one cached numba function and says that it is ready: the least that a numba daemon can do."""

import os
import socket

import numba


@numba.njit(cache=True)
def double(x: float) -> float:
    return 2 * x


double(1.0)
with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
    systemd.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
