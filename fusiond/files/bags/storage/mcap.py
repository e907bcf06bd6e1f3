"""MCAP files, of ROS 1 or ROS 2."""

import io
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

from lz4.frame import LZ4FrameDecompressor
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from zstandard import ZstdDecompressor

from fusiond.files.bags.storage.file import MAX_RECORD_BYTES, Record, StorageFile, Topic

_CHUNK_HEAD = struct.Struct("<B8x28xI")  # opcode, and the length of the compression's name


class McapFile(StorageFile):
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._file = path.open("rb")
        self._topics: dict[int, Topic] = {}
        super().__init__(path, warn)

    def close(self) -> None:
        self._file.close()

    def _read_index(self) -> tuple[int, int]:
        self._reader = SeekingReader(self._file, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES)
        summary = self._reader.get_summary()
        if not (summary and summary.statistics and summary.channels and summary.chunk_indexes):
            raise LookupError
        for number, channel in summary.channels.items():
            self._topics[number] = topic = _topic(channel, summary.schemas.get(channel.schema_id))
            self.counts[topic] += summary.statistics.channel_message_counts.get(number, 0)
        self._spellings = {number: channel.topic for number, channel in summary.channels.items()}
        return summary.statistics.message_start_time, summary.statistics.message_end_time

    def _look_up(self, topics: set[Topic], start: int) -> Iterator[Record]:
        names = {self._spellings[number] for number, topic in self._topics.items() if topic in topics}
        for _, channel, message in self._reader.iter_messages(names, starting_at=start):
            if (topic := self._topics[channel.id]) in topics:
                yield Record(message.log_time, topic, message.data)

    def _scan(self) -> Iterator[Record]:
        schemas: dict[int, Schema] = {}
        for record in self._mcap_records():
            if isinstance(record, Message):
                yield Record(record.log_time, self._topics[record.channel_id], record.data)
            elif isinstance(record, Schema):
                schemas[record.id] = record
            elif isinstance(record, Channel):
                self._topics[record.id] = _topic(record, schemas.get(record.schema_id))

    def _mcap_records(self) -> Iterator[McapRecord]:
        with self.path.open("rb") as file:
            try:
                for record in StreamReader(
                    file, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES
                ).records:
                    self._position = file.tell()
                    yield from breakup_chunk(record, True) if isinstance(record, Chunk) else (record,)
            except Exception:
                file.seek(self._position)
                yield from _start_of_chunk(file)
                raise


def _start_of_chunk(file: io.BufferedReader) -> Iterator[McapRecord]:
    """The whole records of a chunk that the file's end cuts through."""
    opcode, name_length = _CHUNK_HEAD.unpack(file.read(_CHUNK_HEAD.size))
    if opcode != Opcode.CHUNK:
        return
    compression, size = file.read(min(name_length, 8)), int.from_bytes(file.read(8), "little")
    if len(data := file.read(min(size, MAX_RECORD_BYTES))) == size:
        return  # whole, and so damaged
    if compression == b"zstd":
        data = ZstdDecompressor().stream_reader(data).read(MAX_RECORD_BYTES)
    elif compression == b"lz4":
        data = LZ4FrameDecompressor().decompress(data)
    stream = io.BytesIO(data)
    while len(head := stream.read(9)) == 9:  # mcap would pass a cut message as a short one
        length = int.from_bytes(head[1:], "little")
        if length > len(data) - stream.tell():
            return
        yield next(StreamReader(io.BytesIO(head + stream.read(length)), skip_magic=True).records)


def _topic(channel: Channel, schema: Schema | None) -> Topic:
    readable = schema and schema.encoding in ("ros1msg", "ros2msg")
    definition = schema.data.decode(errors="replace") if schema and readable else ""
    return Topic.of(channel.topic, schema.name if schema else "no type", channel.message_encoding, definition)
