"""The routes of a reviewer's corrections, which are kept beside the model's answer."""

from fastapi import APIRouter

from lapsight.api.problems import problems
from lapsight.api.videos import JobService, OwnJob
from lapsight.logs import audit
from lapsight.results import Corrections, Job

router = APIRouter(
    prefix="/v1/videos/{id}/corrections", tags=["videos"], responses=problems(404, 422, 503)
)


@router.get("")
def read_corrections(job: OwnJob) -> Corrections:
    """The corrections as they were last put."""
    audit("read corrections", job.owner, job.id)
    return job.corrections or Corrections(phases=[])


@router.put("", responses=problems(400, 409, 413), max_body_size=2**20)
def put_corrections(job: OwnJob, corrections: Corrections, jobs: JobService) -> Job:
    """Replace the job's corrections. Its report, frames and exports follow them."""
    corrected = jobs.correct(job, corrections if corrections.phases else None)
    audit("correct", job.owner, job.id)
    return corrected.public()


@router.delete("", responses=problems(409))
def delete_corrections(job: OwnJob, jobs: JobService) -> Job:
    """Go back to the model's answer."""
    restored = jobs.correct(job, None)
    audit("undo corrections", job.owner, job.id)
    return restored.public()
