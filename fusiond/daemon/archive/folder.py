"""The folder of recordings: its lock, the names of its files, and the room that is left."""

import fcntl
import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

from fusiond.daemon.archive.file import sync_folder

RESERVE_SHARE, MAX_RESERVE = 0.05, 1 << 30  # of the disk that is left to other programs, and in bytes
_NAME = re.compile(r"fusiond-(\d{8,})-\d{8}T\d{6}Z\.mcap")


class Folder:
    def __init__(self, path: Path, quota: int | None, overwrite: bool) -> None:
        self.path = path
        self.deleted = 0  # files
        self._quota, self._overwrite = quota, overwrite
        self._lock: int | None = None
        self._number = 0  # of the newest file

    def claim(self) -> None:
        """Makes and locks the folder, again if it has been replaced."""
        missing = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        for folder in missing:
            sync_folder(folder.parent)
        if self._lock is not None and os.path.samestat(os.fstat(self._lock), self.path.stat()):
            return
        self.release()
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.release()
            if isinstance(error, BlockingIOError):
                raise OSError("another daemon records to this directory") from None
            raise

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None

    def files(self) -> list[Path]:
        """The daemon's own, oldest first. They are numbered because the clock may be wrong at boot."""
        names = map(_NAME.fullmatch, os.listdir(self.path))
        numbered = sorted((int(name[1]), name[0]) for name in names if name)
        self._number = max(self._number, numbered[-1][0] if numbered else 0)
        return [self.path / name for _, name in numbered]

    def next_path(self) -> Path:
        """For the file that `make_room` has made room for."""
        self._number += 1
        return self.path / f"fusiond-{self._number:08d}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.mcap"

    def disk_room(self) -> int:
        disk = os.statvfs(self.path if self._lock is None else self._lock)
        reserve = min(int(RESERVE_SHARE * disk.f_blocks * disk.f_frsize), MAX_RESERVE)
        return disk.f_bavail * disk.f_frsize - reserve if disk.f_blocks else sys.maxsize  # FUSE may not say

    def make_room(self, least: int, wanted: int) -> int:
        """How many bytes a new file may take, from `least` to `wanted`. Raises OSError for fewer."""
        files, sizes = self.files(), dict[Path, int]()
        for path in files if self._quota or self._overwrite else ():
            with suppress(FileNotFoundError):
                sizes[path] = path.stat().st_size
        used, on_disk = sum(sizes.values()), self.disk_room()
        room = min(on_disk, self._quota - used) if self._quota else on_disk
        # With several files to the room there is, deleting one keeps most of the past.
        wanted = max(least, min(wanted, (room + used) // 4) if self._overwrite else wanted)
        least = max(least, min(wanted, 1 << 20) // 4)  # so that the last bytes are not filled with scraps
        if self._overwrite and room + used >= wanted:
            for path, size in sizes.items():
                if room < wanted:
                    path.unlink(missing_ok=True)
                    room, self.deleted = room + size, self.deleted + 1
        if room < least:
            cause = "the disk is nearly full" if on_disk < least else "record.quota_mb is used up"
            remedy = "make room" if self._overwrite else "make room, or set record.overwrite_oldest"
            raise OSError(f"{cause}, so recording has stopped; {remedy}")
        return min(room, wanted)
