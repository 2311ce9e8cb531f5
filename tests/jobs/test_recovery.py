"""Jobs outlive their processes, on SQLite and a folder."""

import contextlib
import signal
import sqlite3
from pathlib import Path

import psutil
import pytest

from lapsight.errors import LapsightError
from lapsight.jobs.backend import open_backend
from lapsight.jobs.failures import DiskFullError
from tests.deployment import Deployment
from tests.recordings import begin_upload, finished, frames_done, made_up_recording, outcome, submit
from tests.services import wait_for

FRAMES = 140


def decoders():
    children = psutil.Process().children()
    return [each for each in children if "lapsight.jobs.child" in each.cmdline()]


def change_database(settings, statement):
    with contextlib.closing(
        sqlite3.connect(settings.data_dir / "database/jobs.sqlite")
    ) as database:
        database.execute(statement)
        database.commit()


def test_after_kill_9_and_a_shutdown_a_job_goes_on_to_the_same_result(
    serving, settings, stored_files, tmp_path_factory
):
    video = made_up_recording(FRAMES)
    shared = {"data_dir": settings.data_dir, "cache_dir": settings.cache_dir, "chunk_frames": 4}
    with Deployment(tmp_path_factory.mktemp("logs"), **shared) as deployment:
        server = deployment.start("serve")
        with begin_upload(server.client, 10**8, bytes(9 * 2**20)):
            [half_uploaded] = wait_for(stored_files)
            location = submit(server.client, video)
            wait_for(lambda: frames_done(server.client) > 12)
            orphans = psutil.Process(server.popen.pid).children()
            server.kill()
    wait_for(lambda: not any(_lives(each) for each in orphans))
    with serving() as client:
        wait_for(lambda: frames_done(client) > 12)
        assert client.get(location).json()["status"] == "running"
    with serving() as client:
        resumed = outcome(client, location)
        assert frames_done(client) <= FRAMES - 16
        wait_for(lambda: not half_uploaded.exists())
        # The video, its chunks and the timeline: nothing from an attempt that was cut off.
        wait_for(lambda: len(stored_files()) == 1 + -(-FRAMES // 4) + 1)
        assert resumed == outcome(client, submit(client, video))


def _lives(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("death", "status"), [(signal.SIGSEGV, "failed"), (signal.SIGKILL, "succeeded")]
)
def test_a_decoder_that_crashes_fails_its_job_and_one_that_is_killed_is_replaced(
    serving, death, status
):
    others = decoders()
    with serving() as client:
        location = submit(client, made_up_recording(FRAMES))
        wait_for(lambda: frames_done(client))
        for decoder in set(decoders()) - set(others):
            decoder.rlimit(psutil.RLIMIT_CORE, (0, 0))
            decoder.send_signal(death)
        job = finished(client, location)
        assert job["status"] == status
        if job["error"]:
            assert "crashed the decoder" in job["error"]
        else:
            assert len(outcome(client, location)[1]) == FRAMES
        assert finished(client, submit(client, made_up_recording(3)))["status"] == "succeeded"


def test_a_job_that_keeps_killing_its_worker_is_given_up(serving, settings):
    with serving(run_jobs=False) as client:
        location = submit(client, made_up_recording(3))
    change_database(settings, "UPDATE lapsight_jobs SET starts = 5")
    with serving() as client:
        assert "died 5 times" in finished(client, location)["error"]


def test_a_database_from_a_later_release_is_left_alone(settings):
    with open_backend(settings):
        change_database(settings, "UPDATE lapsight_format SET version = 99")
    with pytest.raises(LapsightError, match=r"format 99.*Upgrade"), open_backend(settings):
        pass


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named(settings):
    with (
        open_backend(settings) as backend,
        pytest.raises(DiskFullError, match="disk is full"),
        backend.seat.temporary_file("export") as path,
    ):
        path.symlink_to("/dev/full")
        path.write_bytes(b"row")
