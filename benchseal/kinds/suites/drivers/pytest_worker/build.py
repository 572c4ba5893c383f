"""Build a checkout's wheel, and put what only the wheel has, such as compiled modules, beside the sources.

That works with any build backend, and installs nothing into the user's environment.
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

_SOURCE_FOLDERS = ("src", "python", "lib")


def _unpack(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            top = name.partition("/")[0]
            if not top.endswith((".dist-info", ".data")):
                folder = next((each for each in _SOURCE_FOLDERS if Path(each, top).is_dir()), ".")
                if not Path(folder, name).exists():
                    archive.extract(name, folder)


def main() -> None:
    """Build with pip, or with uv in an environment that has no pip."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, "."]
        if not importlib.util.find_spec("pip") and shutil.which("uv"):
            command = ["uv", "build", "--wheel", "--python", sys.executable, "--out-dir", folder]
        if code := subprocess.run(command, check=False).returncode:
            sys.exit(code)
        for wheel in Path(folder).glob("*.whl"):
            _unpack(wheel)


if __name__ == "__main__":
    main()
