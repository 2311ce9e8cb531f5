"""Files that belong to no job, because it is still arriving or has been erased."""

import logging
import uuid

import sqlalchemy as sa

from lapsight.jobs.backend import Backend
from lapsight.jobs.failures import DiskFullError, QueueFullError, UnavailableError
from lapsight.jobs.records import JobRecord
from lapsight.jobs.tables import jobs, loose_files, now_us

log = logging.getLogger(__name__)
_WATCH_US = 300 * 10**6
"""Erased files are looked for this long, since a worker may have been writing one."""


class LooseFiles:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._database = backend, backend.database
        self._mine = loose_files.c.uploader == backend.seat.process_id
        self._arriving: set[str] = set()

    def begin_upload(self) -> str:
        """A new job's id. Follow it with `end_upload`, whatever happens."""
        job_id = uuid.uuid4().hex
        self._arriving.add(job_id)
        try:
            if len(self._arriving) > self._backend.settings.max_uploads:
                raise QueueFullError("Too many uploads are under way. Try again shortly.")
            row = {"job_id": job_id, "uploader": self._backend.seat.process_id}
            with self._database.transaction() as connection:
                connection.execute(loose_files.insert().values(**row, since_us=now_us()))
        except BaseException:
            self._arriving.discard(job_id)
            raise
        return job_id

    def make_job(self, job: JobRecord) -> bool:
        """Hand the files to a new, queued job. False if its Idempotency-Key was used meanwhile."""
        try:
            with self._database.transaction() as connection:
                claim = loose_files.delete().filter_by(job_id=job.id).where(self._mine)
                if not connection.execute(claim).rowcount:
                    raise UnavailableError(
                        "The server lost touch with its database. Send it again."
                    )
                connection.execute(jobs.insert().values(**dict(job)))
                self._database.enqueue(connection, "analysis", job.id)
        except sa.exc.IntegrityError:
            return False
        return True

    def end_upload(self, job_id: str) -> None:
        """Erase the files, unless a job has them. If that fails, a later sweep does it."""
        self._arriving.discard(job_id)
        try:
            if self.release(loose_files.c.job_id == job_id):
                self._backend.storage.erase(job_id)
        except (UnavailableError, DiskFullError):
            log.warning("An upload's files could not be checked; the next sweep will")

    def release(self, which: sa.ColumnElement[bool]) -> int:
        """Give up on uploads, so that they can't become jobs any more."""
        with self._database.transaction() as connection:
            released = loose_files.update().where(which).values(uploader=None, since_us=now_us())
            return connection.execute(released).rowcount

    def sweep(self) -> None:
        with self._database.transaction() as connection:
            rows = connection.execute(sa.select(loose_files)).all()
        for job_id, uploader, since_us in rows:
            if uploader == self._backend.seat.process_id and job_id not in self._arriving:
                self.end_upload(job_id)
            elif uploader is None:
                self._backend.storage.erase(job_id)
                if since_us < now_us() - _WATCH_US:
                    with self._database.transaction() as connection:
                        connection.execute(loose_files.delete().filter_by(job_id=job_id))
