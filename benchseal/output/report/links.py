"""Links from the report to the run's files."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from benchseal.output.report.markup import fill, join, short


@dataclass(frozen=True)
class Links:
    """Makes links to the files under a run's data/ folder."""

    data: Path
    home: str  # the URL of `data` from the page

    def files(self, folder: str | None, names: Iterable[str]) -> Markup:
        """Link to those of `names` that exist in `folder`, which counts from data/.

        None stands for no folder.
        """
        found = []
        for name in names if folder is not None else ():
            path = f"{folder}/{name}".lstrip("/")
            if ".." not in path.split("/") and os.path.isfile(self.data / path):
                address = self.home + quote(os.fsencode(path))
                found.append(fill('<a href="{}">{}</a>', address, short(name, 60)))
        return fill('<span class="files">{}</span>', join(found, " ")) if found else Markup()
