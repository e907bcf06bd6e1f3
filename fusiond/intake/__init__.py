"""Checks a decoded message and turns it into a Scan or a Pose."""

from fusiond.intake.clouds import CloudReader
from fusiond.intake.poses import PoseReader
from fusiond.intake.scans import ScanReader
from fusiond.intake.screening import describe_faults
from fusiond.intake.values import MAX_TIME, read_number

ENVELOPE_KEYS = frozenset({"sensor", "t", "seq"})

__all__ = [
    "ENVELOPE_KEYS",
    "MAX_TIME",
    "CloudReader",
    "PoseReader",
    "ScanReader",
    "describe_faults",
    "read_number",
]
