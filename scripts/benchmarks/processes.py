"""Starts the programs that are timed through their sockets."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import tomli_w

from benchmarks.bench import Bench
from benchmarks.rivals import SCRIPTS

FUSIOND = (sys.executable, "-m", "fusiond")


class Endpoints(NamedTuple):
    input: str
    output: str


class Placement(NamedTuple):
    """The cores on which the timed program and its driver may run."""

    program: set[int]
    driver: set[int]


_CORES = sorted(os.sched_getaffinity(0))
ANYWHERE = Placement({*_CORES}, {*_CORES})
# Waking an idle core can take several round trips' time. Left to itself the scheduler may make one side of a
# comparison pay for that and spare the other.
PLACEMENTS = {"one core": Placement({_CORES[-1]}, {_CORES[-1]})}
if len(_CORES) > 1:
    PLACEMENTS["two cores"] = Placement({_CORES[-1]}, {_CORES[0]})


@contextmanager
def confined(cores: set[int]) -> Iterator[None]:
    """Confines this thread, and for good the threads and processes that it starts meanwhile."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def new_folder(bench: Bench) -> Path:
    return Path(mkdtemp(dir=bench.folder))


def _endpoints(folder: Path, transport: str) -> Endpoints:
    if transport == "ipc":
        return Endpoints(f"ipc://{folder}/in", f"ipc://{folder}/out")
    return Endpoints(f"tcp://127.0.0.1:{free_port()}", f"tcp://127.0.0.1:{free_port()}")


@contextmanager
def running(command: Sequence[Any], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def ready(folder: Path, command: Sequence[Any], **variables: str) -> Iterator[None]:
    """Runs a command, and enters once it has said what a service says to systemd when it is ready."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices, (folder / "log").open("wb") as log:
        notices.bind(str(folder / "notify"))
        notices.settimeout(1)
        environment = os.environ | variables | {"NOTIFY_SOCKET": str(folder / "notify")}
        with running(command, env=environment, stderr=log) as process:
            while process.poll() is None:
                try:
                    if b"READY=1" in notices.recv(4096):
                        break
                except TimeoutError:
                    continue
            else:
                raise RuntimeError(f"{command} stopped: {(folder / 'log').read_text()}")
            yield


@contextmanager
def daemon(
    bench: Bench, tables: Mapping[str, Any], transport: str = "ipc", **variables: str
) -> Iterator[Endpoints]:
    folder = new_folder(bench)
    endpoints = _endpoints(folder, transport)
    sockets = {"input": {"bind": [endpoints.input]}, "output": {"bind": [endpoints.output]}}
    (folder / "config.toml").write_text(tomli_w.dumps({**tables, **sockets}))
    with ready(folder, [*FUSIOND, "run", "--config", folder / "config.toml"], **variables):
        yield endpoints


@contextmanager
def echo(bench: Bench, transport: str = "ipc") -> Iterator[Endpoints]:
    endpoints = _endpoints(new_folder(bench), transport)
    with running([sys.executable, SCRIPTS / "echo.py", *endpoints]):
        yield endpoints
