"""Started by its path: `python __main__.py VARIANT [WORK]`, both JSON. With WORK it runs alone."""

import os
import sys

_NAME = "_benchseal_worker"


def _start() -> None:
    """Import this folder as a private package, off the user's path, and run the worker."""
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [each for each in sys.path if os.path.realpath(each) != here]
    if sys.version_info < (3, 9):  # noqa: UP036 - this is the user's interpreter
        sys.exit("benchseal times functions in Python 3.9 or later, and this is " + sys.version.split()[0])
    package = type(sys)(_NAME)
    package.__path__ = [here, os.path.realpath(os.path.join(here, "..", "..", "..", "process"))]
    sys.modules[_NAME] = package
    __import__(_NAME + ".serving")
    package.serving.main(sys.argv[1:])


if __name__ == "__main__":
    _start()
