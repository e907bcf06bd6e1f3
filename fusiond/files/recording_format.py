"""What the writer and the readers of the daemon's MCAP files share. It is quick to import."""

import io
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

FORMAT = "1"
MAGIC = b"\x89MCAP0\r\n"
INPUT, SHED, UNDECODABLE, CONFIG = range(4)
TOPICS = ("/input", "/shed", "/undecodable", "/config")
MAX_RECORD_BYTES = 256 << 20

_CHANNEL, _MESSAGE = 4, 5  # MCAP's opcodes
_RECORD_START, _MESSAGE_START = struct.Struct("<BQ"), struct.Struct("<HIQQ")

Header = dict[str, str]  # the metadata at the start of each file: format, run and epoch
Record = tuple[int, int, bytes, int]  # the topic's place in TOPICS, Unix time in ns, data, sequence number


class Damage(ValueError):
    """The file cannot be read beyond the stream's position."""


def read_header(stream: IO[bytes]) -> Header:
    """Empty if the file is another program's, or if its start is damaged."""
    from mcap.records import Header as McapHeader
    from mcap.records import Metadata

    try:
        for record in _top_level_records(stream):
            if not isinstance(record, McapHeader):
                return record.metadata if isinstance(record, Metadata) and record.name == "fusiond" else {}
    except Damage:
        pass
    return {}


def read_records(stream: IO[bytes]) -> Iterator[Record]:
    """The messages of a file, in order. Raises Damage where they stop short of a proper end."""
    from mcap.records import Channel, Chunk, Message

    topics: dict[int, int] = {}
    for record in _top_level_records(stream):
        if isinstance(record, Chunk):
            yield from _unpack_chunk(record, topics)
        elif isinstance(record, Channel):
            _note_channel(record, topics)
        elif isinstance(record, Message) and record.channel_id in topics:
            yield topics[record.channel_id], record.log_time, record.data, record.sequence


def _top_level_records(stream: Any) -> Iterator[Any]:
    from mcap.stream_reader import StreamReader

    try:
        yield from StreamReader(stream, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES).records
    except OSError:
        raise
    except Exception as error:  # mcap lets the errors of struct and others through
        raise Damage from error


def _unpack_chunk(chunk: Any, topics: dict[int, int]) -> list[Record]:
    """mcap's `breakup_chunk` takes three times as long over small messages."""
    from mcap.data_stream import ReadDataStream
    from mcap.records import Channel
    from mcap.stream_reader import get_chunk_data_stream

    if chunk.uncompressed_size > MAX_RECORD_BYTES:
        raise Damage
    records = []
    try:
        stream, size = get_chunk_data_stream(chunk, validate_crc=True)
        data, end = stream.read(size), 0
        while end < size:
            opcode, length = _RECORD_START.unpack_from(data, end)
            start = end + _RECORD_START.size
            end = start + length
            if opcode == _MESSAGE:
                channel, sequence, time_ns, _ = _MESSAGE_START.unpack_from(data, start)
                if channel in topics:
                    records.append(
                        (topics[channel], time_ns, data[start + _MESSAGE_START.size : end], sequence)
                    )
            elif opcode == _CHANNEL:
                _note_channel(Channel.read(ReadDataStream(io.BytesIO(data[start:end]))), topics)
    except Exception as error:  # those of the decompressors too
        raise Damage from error
    return records


def _note_channel(channel: Any, topics: dict[int, int]) -> None:
    if channel.topic in TOPICS:
        topics[channel.id] = TOPICS.index(channel.topic)


def in_number_order(path: Path) -> str:
    """A key that sorts the files of a recording or bag by their numbers, 9 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)
