"""Links from a page on disk to other files."""

import os
from pathlib import Path
from urllib.parse import quote


def folder_url(folder: Path, start: Path) -> str:
    """The URL of `folder`, ending in a slash, for a page in `start`. Relative, so both can move together."""
    try:
        return quote(os.fsencode(Path(os.path.relpath(folder.resolve(), start.resolve())).as_posix())) + "/"
    except ValueError:  # another drive
        return folder.resolve().as_uri() + "/"
