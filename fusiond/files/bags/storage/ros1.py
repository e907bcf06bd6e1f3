"""ROS 1's .bag files."""

import bz2
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from lz4.frame import LZ4FrameDecompressor
from rosbags.interfaces import Connection
from rosbags.rosbag1.reader import Header, Reader, RecordType, read_bytes, read_uint32

from fusiond.files.bags.storage.file import MAX_RECORD_BYTES, Record, StorageFile, Topic
from fusiond.files.errors import InputError

VERSION_LINE = b"#ROSBAG V2.0\n"
_DECOMPRESSORS = {"bz2": bz2.BZ2Decompressor, "lz4": LZ4FrameDecompressor}


class Ros1File(StorageFile):
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        with path.open("rb") as file:
            head = file.read(4096)
        if not head.startswith(VERSION_LINE):
            raise InputError("it is a ROS 1 bag of a version other than 2.0; `rosbag fix` converts it")
        if b"encryptor=rosbag/Aes" in head:
            raise InputError("it is an encrypted bag; `rosbag decrypt` opens it")
        self._reader = Reader(path)
        self._topics: dict[int, Topic] = {}
        super().__init__(path, warn)

    def close(self) -> None:
        if self._reader.bio:
            self._reader.close()

    def _read_index(self) -> tuple[int, int]:
        self._reader.open()
        for link in self._reader.connections:
            self._topics[link.id] = topic = Topic.of(link.topic, link.msgtype, "ros1", link.msgdef.data)
            self.counts[topic] += link.msgcount
        return self._reader.start_time, self._reader.end_time

    def _look_up(self, topics: set[Topic], start: int) -> Iterator[Record]:
        self._reader.current_chunk = -1, io.BytesIO()  # a failed read leaves it closed
        links: list[Connection] = [x for x in self._reader.connections if self._topics[x.id] in topics]
        for link, time, data in self._reader.messages(links, start):
            yield Record(time, self._topics[link.id], data)

    def _scan(self) -> Iterator[Record]:
        with self.path.open("rb") as file:
            file.seek(len(VERSION_LINE))
            for record in self._records_in(file, self.size):
                self._position = file.tell()
                yield record

    def _records_in(self, stream: BinaryIO, end: int) -> Iterator[Record]:
        while stream.tell() < end:
            header, size = Header.read(stream), read_uint32(stream)
            kind = header.get_uint8("op")
            if kind == RecordType.CHUNK:
                # An uncompressed chunk's records simply follow. An unfinished chunk's size is still zero.
                if (compression := header.get_string("compression")) != "none":
                    packed = stream.read(min(size or end, MAX_RECORD_BYTES))
                    chunk = _DECOMPRESSORS[compression]().decompress(packed, header.get_uint32("size") or -1)
                    yield from self._records_in(io.BytesIO(chunk), len(chunk))
                    if len(packed) < size:
                        raise EOFError
            elif kind == RecordType.CONNECTION:
                stream.seek(-4, io.SEEK_CUR)  # its data are a second header, which starts with that size
                about = Header.read(stream)
                name, definition = header.get_string("topic"), about.get_string("message_definition")
                topic = Topic.of(name, about.get_string("type"), "ros1", definition)
                self._topics[header.get_uint32("conn")] = topic
            elif size > end - stream.tell():
                raise EOFError
            else:
                data = read_bytes(stream, size)
                if kind == RecordType.MSGDATA:
                    yield Record(header.get_time("time"), self._topics[header.get_uint32("conn")], data)
