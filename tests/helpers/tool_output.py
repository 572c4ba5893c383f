"""The tools' recorded output, and what a reading of it holds."""

from support import FIXTURES

TOOLS = FIXTURES / "tools"


def text(name):
    return (TOOLS / name).read_text(encoding="utf-8")


def values(reading):
    assert reading.ok, reading.problems
    return {sample.name: sample.value for sample in reading.samples}


def problem(reading):
    assert not reading.ok
    return "\n".join(reading.problems)
