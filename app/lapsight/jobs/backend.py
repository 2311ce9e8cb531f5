"""What every part of the job system works with."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from lapsight.jobs import data_folder
from lapsight.jobs.analysis import recording_of
from lapsight.jobs.database import Database
from lapsight.jobs.exporting import Analyzed
from lapsight.jobs.processes import Processes
from lapsight.jobs.records import JobRecord, Records, part_key
from lapsight.jobs.storage import Storage
from lapsight.media.video import Recording
from lapsight.results import Corrections
from lapsight.settings import Settings


@dataclass(frozen=True)
class Backend:
    settings: Settings
    seat: data_folder.Seat
    database: Database
    records: Records
    storage: Storage
    processes: Processes

    def recording(self, job: JobRecord) -> Recording:
        parts = [self.storage.file(part_key(job.id, index)) for index in range(job.parts)]
        return recording_of(parts, self.settings)

    def analyzed(self, job: JobRecord, corrections: Corrections | None) -> Analyzed:
        result = job.finished_result()
        return Analyzed(self.storage, result, corrections, self.recording(job), job.fps)


@contextmanager
def open_backend(settings: Settings) -> Iterator[Backend]:
    data_folder.prepare(settings.data_dir)
    storage = Storage(settings.storage_url or settings.data_dir / "videos")
    with (
        Processes() as processes,
        data_folder.take_seat(settings.data_dir) as seat,
        closing(Database(settings)) as database,
    ):
        yield Backend(settings, seat, database, Records(database), storage, processes)
