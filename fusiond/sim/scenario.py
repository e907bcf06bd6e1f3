"""What every kind of simulated scene offers."""

import math
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
import tomli_w
from pydantic import Field

from fusiond.config.section import NonNegative, Section

Message = dict[str, Any]


class Scenario(Section):
    seed: int = Field(0, ge=0, description="picks the scene")
    duration: float = Field(30.0, gt=0, allow_inf_nan=True, description="seconds; inf never ends")
    start: Annotated[NonNegative, Field(le=1e10)] = Field(1.8e9, description="the time at which it begins")

    def config(self) -> dict[str, Any]:
        """The tables of a configuration that describes the sensors truly."""
        raise NotImplementedError

    def arrivals(self) -> Iterator[tuple[float, Message]]:
        """Each message, with the seconds into the scene at which it arrives."""
        raise NotImplementedError

    def truth(self) -> Iterator[Message]:
        """Where the objects are, ten times a second, in the form of `tracks` messages."""
        raise NotImplementedError

    def messages(self) -> Iterator[Message]:
        """The input messages, in the order of their arrival."""
        return (message for _, message in self.arrivals())

    def write(self, folder: Path) -> Path:
        """Writes `messages.jsonl`, `truth.jsonl` and `config.toml` into the folder, and returns it."""
        if math.isinf(self.duration):
            raise ValueError("a file cannot hold an endless scene")
        messages = self._saved_messages(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.toml").write_text(tomli_w.dumps(self.config()))
        for name, lines in (("messages", messages), ("truth", self.truth())):
            with (folder / f"{name}.jsonl").open("wb") as file:
                file.writelines(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in lines)
        return folder

    def _saved_messages(self, folder: Path) -> Iterator[Message]:
        """The messages in a form that JSON can hold."""
        return self.messages()

    def _random(self, purpose: str) -> np.random.Generator:
        # One stream each, so that changing one sensor leaves the objects and the other sensors as they were.
        return np.random.default_rng([self.seed, *purpose.encode()])

    def _times(self, name: str, first: float, period: float) -> Iterator[tuple[float, str]]:
        times = (round(first + n * period, 6) for n in count())
        return ((t, name) for t in takewhile(lambda t: t < self.duration, times))
