"""Feeds generated and mutated messages to the decoder and the engine, with numba's bounds checks on.

Run from the checkout: .venv/bin/python -m scripts.fuzz
"""

import argparse
import faulthandler
import inspect
import os
import secrets
import sys
import traceback
from collections import Counter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

STREAM = 2500  # messages that one tracker takes
HANG = 300  # s that one stream may take, compilation included
SEPARATOR = b"\xc1\xc1"  # between the messages of one of atheris's inputs


def configured(kind: str) -> list[dict[str, Any]]:
    from tests.daemon.hostile import CONFIGS, RAW_CONFIGS

    return [config | {"filter": {"kind": kind}} for config in (*CONFIGS, *RAW_CONFIGS)]


def generated(messages: int, kind: str, seed: int) -> int:
    """Returns how many streams failed."""
    from tests.daemon.hostile import Probe, stream

    configs, fused, failed, causes = configured(kind), 0, 0, Counter[str | None]()
    for n in range(-(-messages // STREAM)):
        faulthandler.dump_traceback_later(HANG, exit=True)
        probe = Probe(configs[(seed + n) % len(configs)])
        try:
            for data in stream(Random(seed + n), STREAM, "roof" in probe.tracker.sensor_names):
                causes[probe.take(data)] += 1
                probe.check_picture()
            fused += probe.check_counts()
        except Exception:
            print(f"Failed at message {probe.sent} of --seed {seed + n}: {data!r}", file=sys.stderr)
            traceback.print_exc(-1)
            failed += 1
    print(f"{causes.total()} messages from seed {seed}: {fused} fused, {failed} streams failed")
    print("refused at once:", ", ".join(f"{count} {cause}" for cause, count in causes.most_common() if cause))
    return failed


def guided(seconds: int, kind: str, seed: int) -> None:
    import atheris

    from fusiond import load_config, tracker
    from fusiond.intake import clouds, scans, values
    from fusiond.timing import clock, poses, sequencer, timeline
    from fusiond.wire import inputs
    from tests.daemon.hostile import Probe, stream

    # One by one, since numba compiles kernels from their bytecode and atheris would rewrite the package's.
    for module in (inputs, values, scans, clouds, clock, sequencer, poses, timeline, tracker):
        for _, owner in [("", module), *inspect.getmembers(module, inspect.isclass)]:
            for _, function in inspect.getmembers(owner, inspect.isfunction):
                if function.__code__.co_filename == module.__file__:
                    atheris.instrument_func(function)
    configs = [load_config(config) for config in configured(kind)]
    Probe(configs[-1])  # compiles before the clock for hangs runs

    def one_input(data: bytes) -> None:
        probe = Probe(configs[sum(data[:1]) % len(configs)])
        for message in data[1:].split(SEPARATOR):
            probe.take(message)
            probe.check_picture()
        probe.check_counts()

    with TemporaryDirectory() as corpus:
        for n in range(64):
            Path(corpus, str(n)).write_bytes(
                bytes([n]) + SEPARATOR.join(stream(Random(seed + n), 1 + n // 2, n % len(configs) > 3))
            )
        options = [f"-max_total_time={seconds}", f"-seed={seed + 1}", "-timeout=20", "-print_final_stats=1"]
        atheris.Setup([sys.argv[0], corpus, *options], one_input)
        atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument(
        "--atheris", type=int, metavar="SECONDS", help="fuzz by coverage instead; needs atheris"
    )
    parser.add_argument("--filter", default="ekf", help="the filter's kind")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9))
    arguments = parser.parse_args()
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    if arguments.atheris:
        guided(arguments.atheris, arguments.filter, arguments.seed)
    else:
        sys.exit(generated(arguments.messages, arguments.filter, arguments.seed) > 0)


if __name__ == "__main__":
    main()
