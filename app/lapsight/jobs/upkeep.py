"""What every process does in the background: show that it lives, and clear up after others."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lapsight.jobs.backend import Backend
from lapsight.jobs.failures import DiskFullError, NotFoundError, UnavailableError
from lapsight.jobs.liveness import Liveness
from lapsight.jobs.loose_files import LooseFiles
from lapsight.jobs.tables import loose_files, now_us
from lapsight.jobs.worker import Worker
from lapsight.logs import audit

log = logging.getLogger(__name__)
_BEATS_IN_TAKEOVER = 9
_SWEEPS_IN_TAKEOVER = 3
_EXPIRED_AT_ONCE = 200


@dataclass(frozen=True)
class Upkeep:
    backend: Backend
    liveness: Liveness
    loose_files: LooseFiles
    worker: Worker | None
    erase: Callable[[str], None]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        patience_s = self.backend.settings.takeover_seconds
        # A thread each, so that a slow sweep can't make this process look dead.
        with (
            _repeated(self.liveness.beat, patience_s / _BEATS_IN_TAKEOVER),
            _repeated(self._bury_dead, patience_s / _BEATS_IN_TAKEOVER),
            _repeated(self._sweep, patience_s / _SWEEPS_IN_TAKEOVER),
        ):
            yield

    def _bury_dead(self) -> None:
        if self.worker:
            self.worker.requeue_dropped()
            for process_id in self.liveness.dead(self.worker.busy_processes()):
                self.worker.take_over(process_id)
                self.loose_files.release(loose_files.c.uploader == process_id)
                self.liveness.forget(process_id)

    def _sweep(self) -> None:
        if days := self.backend.settings.retention_days:
            oldest_us = max(now_us() - days * 86400e6, 0)
            expired = self.backend.records.finished_before(int(oldest_us), _EXPIRED_AT_ONCE)
            for owner, job_id in expired:
                with contextlib.suppress(NotFoundError):
                    self.erase(job_id)
                    audit("expire", owner, job_id)
        if self.worker:
            self.worker.clear_finished()
        self.loose_files.sweep()


@contextlib.contextmanager
def _repeated(task: Callable[[], None], every_s: float) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            try:
                task()
            except (UnavailableError, DiskFullError) as error:
                log.warning(str(error))
            except Exception:
                log.exception("Upkeep failed, and will be tried again")
            stop.wait(every_s)

    thread = threading.Thread(target=repeat, name="upkeep", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        # In an outage it may be waiting on a connection, which must not hold up a shutdown.
        thread.join(5)
