"""The writing process. It answers each pickled batch on standard input with a report on standard output."""

import os
import pickle
import signal
import sys
from contextlib import suppress

from fusiond.daemon.archive import Archive


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # it ends when the daemon does, with everything written
    os.umask(os.umask(0) | 0o027)
    with suppress(OSError):  # a sandbox may forbid it
        os.nice(5)

    def report() -> None:
        with suppress(BrokenPipeError):
            os.write(1, pickle.dumps(archive.report()))

    archive = Archive(*pickle.load(sys.stdin.buffer))
    with suppress(EOFError, pickle.UnpicklingError):  # the daemon was killed
        while batch := pickle.load(sys.stdin.buffer):
            archive.write(*batch)
            report()
    archive.close()
    report()


main()
