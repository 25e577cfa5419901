"""Fetching the WS-DREAM archive."""

import logging
from importlib.metadata import version
from pathlib import Path
from zipfile import ZipFile

from jqsp_jax.core.credentials import strip_secrets
from jqsp_jax.datasets.wsdream import ARCHIVE, ZIP_DAMAGE, read_wsdream
from jqsp_jax.errors import InputError
from jqsp_jax.files import PathLike, as_path, make_folder, replacing

logger = logging.getLogger(__name__)

WSDREAM_URL = "https://zenodo.org/record/1133476/files/wsdream_dataset1.zip"


def download_wsdream(folder: PathLike = ".", url: str | None = None) -> Path:
    """Fetches WS-DREAM dataset 1, unless it is there already.

    No checksum is known, so the archive is checked by reading it. A whole zip is never deleted or replaced,
    even if it cannot be read as the data set.

    Args:
        folder: Where to keep the archive.
        url: A mirror, in place of the official address.

    Returns:
        The path of the zip, which `read` takes as it is.

    Raises:
        InputError: If the download fails, or is not the data set.

    Examples:
        >>> import jqsp_jax as jq
        >>> data = jq.read(jq.download_wsdream("datasets"))  # doctest: +SKIP
    """
    url = url or WSDREAM_URL
    target = as_path(folder) / ARCHIVE
    if _is_whole_zip(target):
        logger.info("%s is already here", target)
    else:
        _fetch(url, target)
    try:
        _check(target)
    except InputError as error:
        raise InputError(
            f"{target} is kept, but it cannot be read as WS-DREAM dataset 1: {error}. "
            "Move it away to fetch it again"
        ) from error
    return target


def _fetch(url: str, target: Path) -> None:
    import pooch

    make_folder(target.parent)
    shown = strip_secrets(url)
    advice = f"Try again, or fetch it by hand and save it as {target}"
    # Zenodo has refused the default user agent of `requests`.
    headers = {"User-Agent": f"jqsp-jax/{version('jqsp-jax')}"}
    with replacing(target) as draft:
        logger.info("Fetching %s", shown)
        try:
            pooch.HTTPDownloader(timeout=60, chunk_size=1 << 16, headers=headers)(url, str(draft), None)
        except OSError as error:  # which the errors of `requests` derive from
            raise InputError(f"cannot fetch {shown}: {strip_secrets(str(error))}. {advice}") from None
        if not _is_whole_zip(draft):
            raise InputError(f"what {shown} sent is not a zip, or it is damaged. {advice}")


def _is_whole_zip(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return archive.testzip() is None
    except ZIP_DAMAGE:
        return False


def _check(archive: Path) -> None:
    data = read_wsdream(archive)
    if len(data.attributes) < 2 or not (data.users.has_context and data.services.has_context):
        raise InputError(f"{archive} lacks one of the data set's four files")
