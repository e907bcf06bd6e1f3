"""Runs the peers, each in an environment of its own outside the checkout."""

import json
import os
import subprocess
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.bench import DATA, ROOT, Bench

REQUIREMENTS = {
    "filterpy": ["filterpy==1.4.5"],
    "norfair": ["norfair==2.3.0"],
    "particles": ["particles==0.4"],
    "released": ["fusiond @ git+{repository}@a62817d"],
    "stonesoup": ["stonesoup==1.9.1"],
    "trackforge": ["trackforge==0.4.0", "numpy"],
    "visiontrack": ["visiontrack-cpp==0.1.1"],
}
PYTHON = "3.11"  # the Stone Soup baseline needs tomllib, and `particles` a numpy that old Pythons have
SCRIPTS = Path(__file__).parent / "peers"


def baseline(name: str) -> Path:
    path = DATA / "baselines" / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing; set FUSIOND_DATA to the folder of reference data")
    return path


def _install(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "fusiond-peers")
    home = cache / f"{name}-{zlib.crc32(str(REQUIREMENTS[name]).encode()):08x}"
    if not (home / "ready").exists():
        wanted = [requirement.format(repository=ROOT.as_uri()) for requirement in REQUIREMENTS[name]]
        subprocess.run(["uv", "venv", "-q", "--no-project", "--clear", "--python", PYTHON, home], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--python", home, *wanted], check=True)
        (home / "ready").touch()
    return home


@contextmanager
def peer(name: str) -> Iterator[Callable[..., Any]]:
    """The `measure` function of peers/with_NAME.py. It times itself, and idles between calls."""
    home = _install(name)
    command = [home / "bin/python", SCRIPTS / "serve.py", f"with_{name}"]
    variables = os.environ | {"NUMBA_CACHE_DIR": str(home / "compiled")}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables
    ) as process:
        assert process.stdin
        assert process.stdout
        questions, answers = process.stdin, process.stdout

        def measure(**arguments: Any) -> Any:
            print(json.dumps(arguments), file=questions, flush=True)
            if not (answer := answers.readline()):
                raise RuntimeError(f"{name} stopped with status {process.wait()}")
            return json.loads(answer)

        answers.readline()  # its imports are done, so they disturb no round
        yield measure


def eigen(bench: Bench) -> Callable[[int], list[float]]:
    """Builds the C++ baseline. Its measure gives seconds a step, with heap and with fixed-size matrices."""
    program = bench.folder / "eigen_ekf"
    flags = ["-O3", "-march=native", "-DNDEBUG", "-I/usr/include/eigen3"]
    subprocess.run(["g++", *flags, baseline("eigen_ekf.cpp"), "-o", program], check=True)

    def measure(seed: int) -> list[float]:
        lines = subprocess.check_output([program], text=True).splitlines()
        nanoseconds = {line.split()[0]: float(line.split()[1]) for line in lines}
        return [nanoseconds["dynamic"] * 1e-9, nanoseconds["fixed"] * 1e-9]

    return measure
