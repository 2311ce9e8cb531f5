"""Turning an upload into a queued job."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

from lapsight.errors import InputError
from lapsight.jobs.backend import Backend
from lapsight.jobs.decoding import check_recording
from lapsight.jobs.failures import QueueFullError
from lapsight.jobs.loose_files import LooseFiles
from lapsight.jobs.records import JobRecord, part_key
from lapsight.jobs.tables import now_us

LONGEST_NAME = 1000
_CHECKS_AT_ONCE = 2
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


@dataclass(frozen=True)
class UploadedFile:
    name: str | None
    pieces: AsyncIterator[bytes]


@dataclass(frozen=True)
class Upload:
    owner: str
    name: str | None
    fps: float
    idempotency_key: str | None
    declared_bytes: int
    files: AsyncIterator[UploadedFile]


class Uploads:
    def __init__(self, backend: Backend, loose_files: LooseFiles, model: str) -> None:
        self._backend, self._loose_files, self._model = backend, loose_files, model
        self._checks = asyncio.Semaphore(_CHECKS_AT_ONCE)

    async def receive(self, upload: Upload) -> JobRecord:
        """The job is durable by the time this returns; otherwise nothing is left behind."""
        if earlier := await asyncio.to_thread(self._earlier, upload):
            fingerprint = _Fingerprint(upload)
            async for file in upload.files:
                async for _ in fingerprint.of(file):
                    pass
            return _repeat_of(earlier, fingerprint.text())
        job_id = await asyncio.to_thread(self._admit, upload)
        try:
            job = await self._store(job_id, upload)
            async with self._checks:
                await asyncio.to_thread(self._check, job)
            return await asyncio.to_thread(self._enqueue, job, upload)
        finally:
            await asyncio.shield(asyncio.to_thread(self._loose_files.end_upload, job_id))

    def _earlier(self, upload: Upload) -> JobRecord | None:
        key = upload.idempotency_key
        return self._backend.records.find(owner=upload.owner, idempotency_key=key) if key else None

    def _admit(self, upload: Upload) -> str:
        self._refuse_if_queue_full()
        self._backend.storage.require_room(upload.declared_bytes)
        return self._loose_files.begin_upload()

    def _refuse_if_queue_full(self) -> None:
        most = self._backend.settings.max_queued_jobs
        if self._backend.records.unfinished()["queued"][0] >= most:
            raise QueueFullError(f"The queue is full, with {most:,} jobs. Try again later.")

    async def _store(self, job_id: str, upload: Upload) -> JobRecord:
        storage, fingerprint = self._backend.storage, _Fingerprint(upload)
        name, parts = upload.name, 0
        async for file in upload.files:
            key = part_key(job_id, parts)
            await storage.put_stream(key, fingerprint.of(file))
            await asyncio.to_thread(storage.flush, key)
            name, parts = name or file.name, parts + 1
        return JobRecord(
            id=job_id,
            owner=upload.owner,
            name=_UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", name or "recording")[:LONGEST_NAME],
            created_us=now_us(),
            model=self._model,
            fps=upload.fps,
            parts=parts,
            idempotency_key=upload.idempotency_key,
            fingerprint=fingerprint.text(),
        )

    def _check(self, job: JobRecord) -> None:
        list(self._backend.processes.run(check_recording, self._backend.recording(job)))

    def _enqueue(self, job: JobRecord, upload: Upload) -> JobRecord:
        while not self._loose_files.make_job(job):
            if earlier := self._earlier(upload):
                return _repeat_of(earlier, job.fingerprint)
        return job


class _Fingerprint:
    """Tells a retry from another recording sent under the same Idempotency-Key."""

    def __init__(self, upload: Upload) -> None:
        self._hash = hashlib.sha256(f"{upload.fps}".encode()) if upload.idempotency_key else None

    async def of(self, file: UploadedFile) -> AsyncIterator[bytes]:
        async for piece in file.pieces:
            if self._hash:
                self._hash.update(piece)
            yield piece

    def text(self) -> str | None:
        return self._hash.hexdigest() if self._hash else None


def _repeat_of(earlier: JobRecord, fingerprint: str | None) -> JobRecord:
    if earlier.fingerprint != fingerprint:
        raise InputError(
            "This Idempotency-Key was used for another video or `fps`. Use a new key for each."
        )
    return earlier
