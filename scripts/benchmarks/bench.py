"""Interleaved rounds, and the rows that report them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scripts.reference import DATA, ROOT

__all__ = ["DATA", "ROOT", "Bench", "Figures"]

Key = TypeVar("Key")
Figures = NDArray[np.float64]  # one row a round


@dataclass
class Bench:
    seed: int
    rounds: int | None
    smoke: bool
    folder: Path  # for sockets and files; removed afterwards
    met: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)

    def sized(self, count: int) -> int:
        return max(count // 10, 1) if self.smoke else count

    def interleave(self, rounds: int, measures: Mapping[Key, Callable[[int], Any]]) -> dict[Key, Figures]:
        """Calls each measure once a round, with that round's seed. They take turns to go first."""
        names = list(measures)
        results: dict[Key, list[Any]] = {name: [] for name in names}
        for n in range(self.rounds or (1 if self.smoke else rounds)):
            for name in names[n % len(names) :] + names[: n % len(names)]:
                results[name].append(measures[name](self.seed + n))
        return {name: np.array(values, float) for name, values in results.items()}

    def ratio(
        self,
        label: str,
        above: ArrayLike,
        below: ArrayLike,
        unit: str = "s",
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Prints `above` over `below`, taken round by round, and judges its median."""
        ratios = np.atleast_1d(np.divide(above, below))
        middle = float(np.median(ratios))
        spread = f"[{_digits(ratios.min())}, {_digits(ratios.max())}]" if len(ratios) > 1 else "[one round]"
        figures = f"{_amount(above, unit):>9} / {_amount(below, unit):<9} = {_digits(middle):>6} {spread:16}"
        if at_least is not None:
            self.judge(label, f"{figures} >= {at_least:<5g}", middle >= at_least)
        elif at_most is not None:
            self.judge(label, f"{figures} <= {at_most:<5g}", middle <= at_most)
        else:
            print(f"  {label:54}{figures.rstrip()}", flush=True)

    def judge(self, label: str, finding: str, met: bool) -> None:
        print(f"  {label:54}{finding} {'met' if met else 'MISSED'}", flush=True)
        (self.met if met else self.missed).append(f"{label}: {' '.join(finding.split())}")


def _digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _amount(values: ArrayLike, unit: str) -> str:
    value = float(np.median(np.asarray(values)))
    prefixes = ((1e6, "M"), (1e3, "k"), (1, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"))
    size, prefix = next((pair for pair in prefixes if abs(value) >= pair[0]), (1, ""))
    return f"{_digits(value / size)} {prefix}{unit}"
