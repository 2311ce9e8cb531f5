"""An upload's run of pieces as a run of files, each still arriving."""

from collections.abc import AsyncIterator

from lapsight.api.bodies import NewFile
from lapsight.jobs.uploads import UploadedFile


async def uploaded_files(pieces: AsyncIterator[NewFile | bytes]) -> AsyncIterator[UploadedFile]:
    """Waits for the first file to begin, so that a body declared too large is refused here."""
    upcoming = await anext(pieces, None)

    async def content() -> AsyncIterator[bytes]:
        nonlocal upcoming
        while isinstance(upcoming := await anext(pieces, None), bytes):
            yield upcoming

    async def files() -> AsyncIterator[UploadedFile]:
        while isinstance(upcoming, NewFile):
            yield UploadedFile(upcoming.name, content())

    return files()
