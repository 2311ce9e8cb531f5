"""The data folder, which is private to its user, and this process's place in it."""

import contextlib
import itertools
import shutil
import socket
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from lapsight.errors import LapsightError
from lapsight.jobs.failures import naming_full_disk

_SUBFOLDERS = ("database", "videos", "workers")


@dataclass(frozen=True)
class Seat:
    process_id: str
    """The same after a restart, so that the process goes on with its own jobs at once."""
    scratch: Path

    @contextlib.contextmanager
    def temporary_file(self, name: str) -> Iterator[Path]:
        with naming_full_disk(), tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder, name)


def prepare(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # A folder that holds other things too keeps its mode; ours within it are private anyway.
        if all(entry.name in _SUBFOLDERS for entry in folder.iterdir()):
            with contextlib.suppress(PermissionError):
                folder.chmod(0o700)
        for name in _SUBFOLDERS:
            (folder / name).mkdir(0o700, exist_ok=True)
            (folder / name).chmod(0o700)
    except OSError as error:
        raise LapsightError(
            f"The data folder {folder} can't be written ({error.strerror}). "
            "Set LAPSIGHT_DATA_DIR to one that can."
        ) from error


@contextlib.contextmanager
def take_seat(folder: Path) -> Iterator[Seat]:
    """The first seat that no living process holds."""
    for number in itertools.count():
        seat = folder / "workers" / str(number)
        seat.mkdir(exist_ok=True)
        lock = FileLock(seat / "lock", blocking=False, thread_local=False)
        with contextlib.suppress(Timeout):
            lock.acquire()
            break
    scratch, token = seat / "scratch", seat / "token"
    try:
        if not token.exists() or not token.read_text():
            token.write_text(uuid.uuid4().hex[:12])
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(exist_ok=True)
        # The host's name sets apart the copies of a folder that was cloned with its machine.
        yield Seat(f"{socket.gethostname()}-{token.read_text()}", scratch.absolute())
    finally:
        lock.release()
