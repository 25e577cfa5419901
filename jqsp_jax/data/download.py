"""Fetching the WS-DREAM archive."""

import logging
from contextlib import suppress
from pathlib import Path

from jqsp_jax.data.wsdream import ARCHIVE, read_wsdream
from jqsp_jax.errors import InputError
from jqsp_jax.files import PathLike, as_path, check_output, replacing

logger = logging.getLogger(__name__)

WSDREAM_URL = "https://zenodo.org/record/1133476/files/wsdream_dataset1.zip"


def download_wsdream(folder: PathLike = ".", url: str | None = None) -> Path:
    """Fetches WS-DREAM dataset 1 into `folder`, unless it is there, and returns the zip's path for `read`.

    No checksum is known, so the archive is checked by reading it, and gets its name only after that.
    """
    import pooch

    url, target = url or WSDREAM_URL, as_path(folder) / ARCHIVE
    with suppress(InputError):  # it is missing or damaged, so fetch it
        _check(target)
        logger.info("%s is already here", target)
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    check_output(target)
    logger.info("Fetching %s", url)
    advice = f"Try again, or fetch it by hand and save it as {target}"
    with replacing(target) as draft:
        try:
            pooch.HTTPDownloader(timeout=60, chunk_size=1 << 16)(url, str(draft), None)
        except OSError as error:  # which the errors of `requests` derive from
            raise InputError(f"cannot fetch {url}: {error}. {advice}") from error
        try:
            _check(draft)
        except InputError as error:
            problem = str(error).replace(str(draft), "the download")
            raise InputError(f"{url} did not send WS-DREAM dataset 1: {problem}. {advice}") from error
    return target


def _check(archive: Path) -> None:
    data = read_wsdream(archive)
    if len(data.attributes) < 2 or not (data.users.has_context and data.services.has_context):
        raise InputError(f"{archive} lacks one of the data set's four files")
