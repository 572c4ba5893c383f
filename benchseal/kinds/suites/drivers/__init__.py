"""The table of drivers: one for each benchmark tool whose suites benchseal can find, build and slice."""

from functools import cache
from pkgutil import resolve_name

from benchseal.kinds.suites.drivers.base import Driver

# The key is what `--tool` and `suite.tool` take.
DRIVERS = {
    "go": "benchseal.kinds.suites.drivers.go:GoDriver",
    "google-benchmark": "benchseal.kinds.suites.drivers.google_benchmark:GoogleBenchmarkDriver",
    "criterion": "benchseal.kinds.suites.drivers.criterion:CriterionDriver",
    "vitest": "benchseal.kinds.suites.drivers.vitest:VitestDriver",
    "pytest": "benchseal.kinds.suites.drivers.pytest_suite:PytestDriver",
}


@cache
def load_driver(name: str) -> Driver:
    """Import the named driver, and return its one instance."""
    driver: type[Driver] = resolve_name(DRIVERS[name])
    return driver()
