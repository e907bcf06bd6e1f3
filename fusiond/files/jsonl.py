"""Reads messages from JSON Lines."""

from collections.abc import Collection, Iterator

from fusiond.files.entries import Entry
from fusiond.files.text import Lines, parse_json, speller, with_lower_keys


def read_json_lines(lines: Lines, sensors: Collection[str]) -> Iterator[Entry]:
    spell = speller(sensors)
    for number, line in lines:
        message = parse_json(line)
        if type(message) is dict:
            if not ("sensor" in message and "t" in message):
                message = with_lower_keys(message)
            if type(sensor := message.get("sensor")) is str and sensor not in sensors:
                message["sensor"] = spell(sensor)
        yield Entry(number, message)
