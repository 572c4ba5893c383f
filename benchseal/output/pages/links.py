"""Links from a page on disk to other files."""

import os
from pathlib import Path
from urllib.parse import quote


def folder_url(folder: Path, start: Path) -> str:
    """Return the URL of `folder`, with a final slash, relative to a page in `start`, so both can move."""
    try:
        return quote(os.fsencode(Path(os.path.relpath(folder.resolve(), start.resolve())).as_posix())) + "/"
    except ValueError:  # another drive
        return folder.resolve().as_uri() + "/"
