"""Which processes are alive, told without comparing any two machines' clocks."""

import contextlib
import time
import uuid
from collections.abc import Iterable

import sqlalchemy as sa

from lapsight.jobs.database import Database
from lapsight.jobs.failures import DiskFullError, UnavailableError
from lapsight.jobs.tables import processes

_NEVER_SEEN = "never seen"


class Liveness:
    """Each process keeps changing its row. One whose row stops changing is dead."""

    def __init__(self, database: Database, process_id: str, patience_s: float) -> None:
        self._database, self._id, self._patience_s = database, process_id, patience_s
        self._seen: dict[str, tuple[str | None, float]] = {}
        self._looked_at = time.monotonic()

    def beat(self) -> None:
        self._write(uuid.uuid4().hex)

    def sign_off(self) -> None:
        """Others then take over this process's work without waiting."""
        with contextlib.suppress(UnavailableError, DiskFullError):
            self._write(None)

    def dead(self, busy: Iterable[str]) -> list[str]:
        """`busy` are processes that hold work, which count even if they have no row."""
        with self._database.transaction() as connection:
            rows = {row.id: row.beat for row in connection.execute(sa.select(processes))}
        now = time.monotonic()
        if now - self._looked_at > self._patience_s / 2:
            # After an outage of the database, nobody could have changed a row.
            self._seen.clear()
        self._looked_at = now
        beats = dict.fromkeys(busy, _NEVER_SEEN) | rows
        beats.pop(self._id, None)
        self._seen = {
            name: last if (last := self._seen.get(name)) and last[0] == beat else (beat, now)
            for name, beat in beats.items()
        }
        return [
            name
            for name, (beat, since) in self._seen.items()
            if beat is None or now - since > self._patience_s
        ]

    def forget(self, process_id: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(processes.delete().filter_by(id=process_id))

    def _write(self, beat: str | None) -> None:
        with self._database.transaction() as connection:
            update = processes.update().filter_by(id=self._id).values(beat=beat)
            if not connection.execute(update).rowcount:
                connection.execute(processes.insert().values(id=self._id, beat=beat))
