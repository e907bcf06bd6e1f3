"""ROS 2's .db3 files. rosbags' reader opens neither a cut one nor one whose last messages are in its log."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from fusiond.files.bags.storage.file import Record, StorageFile, Topic


class SqliteFile(StorageFile):
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        log = path.with_name(f"{path.name}-wal")
        mode = "mode=ro" if log.exists() and log.stat().st_size else "immutable=1"
        self._database = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)
        self._topics: dict[int, Topic] = {}
        super().__init__(path, warn)

    def close(self) -> None:
        self._database.close()

    def _read_topics(self) -> None:
        definitions = {}
        with suppress(sqlite3.DatabaseError):  # before Iron, there is no such table
            query = (
                "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding = ?"
            )
            definitions = dict(self._database.execute(query, ["ros2msg"]))
        query = "SELECT id, name, type, serialization_format FROM topics"
        for number, name, kind, encoding in self._database.execute(query):
            self._topics[number] = Topic.of(name, kind, encoding, definitions.get(kind, ""))

    def _read_index(self) -> tuple[int, int]:
        self._read_topics()
        self.counts.update(dict.fromkeys(self._topics.values(), 0))
        query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
        rows = self._database.execute(query).fetchall()
        for number, count, _, _ in rows:
            self.counts[self._topics[number]] += count
        return min((row[2] for row in rows), default=0), max((row[3] for row in rows), default=0)

    def _look_up(self, topics: set[Topic], start: int) -> Iterator[Record]:
        numbers = ",".join(str(int(number)) for number, topic in self._topics.items() if topic in topics)
        query = (
            "SELECT timestamp, topic_id, data FROM messages"
            f" WHERE timestamp >= ? AND topic_id IN ({numbers}) ORDER BY timestamp"
        )
        for time, number, data in self._database.execute(query, [start]):
            yield Record(time, self._topics[number], data)

    def _scan(self) -> Iterator[Record]:
        self._database.execute("PRAGMA writable_schema = ON")  # lets a file be shorter than its header says
        self._read_topics()
        self._position = 0
        for time, number, data in self._database.execute("SELECT timestamp, topic_id, data FROM messages"):
            self._position += len(data)
            yield Record(time, self._topics[number], data)
        raise EOFError  # a whole file would have had an index
