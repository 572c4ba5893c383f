"""A profile: what evidence must show for one model on one machine, and how a drill produces it."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from benchseal.errors import InputError, suggest
from benchseal.files import open_text
from benchseal.records import Record

BUILT_IN = Path(__file__).with_name("spark.toml")
REPORT_NAME = "audit_report.json"

_PORTABLE_NAME = re.compile(
    r'(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))[^\x00-\x1f<>:"/\\|?*]+(?<![. ])', re.I
)
# The drill's conclusions rest on these, or on the log staying where and how it is.
_DRILL_FLAGS = {
    *("--host", "--port", "-m", "--model", "-np", "--parallel", "-fit", "--fit", "-dev", "--device"),
    *("-c", "--ctx-size", "-lv", "--verbosity", "--log-verbosity", "--log-disable"),
}


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise ValueError("a SHA-256 hash has 64 hexadecimal digits")
    return text.lower()  # Get-FileHash prints capitals


def _refuse_drill_flags(words: list[str]) -> list[str]:
    if taken := [word for word in words if word.partition("=")[0].replace("_", "-") in _DRILL_FLAGS]:
        raise ValueError(f"the drill sets {', '.join(taken)} itself; take it out")
    return words


def _two_or_none(layers: list[int]) -> list[int]:
    if len(layers) not in (0, 2):
        raise ValueError("write [offloaded, total], or [] for a server that logs no offloading")
    return layers


Sha256 = Annotated[str, AfterValidator(_sha256)]
Text = Annotated[str, Field(min_length=1)]
ServerArgs = Annotated[list[str], AfterValidator(_refuse_drill_flags)]


class _Table(Record):
    model_config = ConfigDict(extra="forbid", strict=True)


class Files(_Table):
    """The names of a route's files of evidence."""

    report: str = "{route}_report.json"
    log: str = "{route}_server.log"
    restart_log: str = "{route}_server_restart.log"

    def of(self, route: str) -> list[str]:
        """Return the names of the route's report, first log and restart log."""
        return [name.replace("{route}", route) for name in (self.report, self.log, self.restart_log)]


class Question(_Table):
    """A prompt for the model, and the answer that counts as right."""

    prompt: str = ""
    line: str = ""
    lines: int = Field(default=0, ge=0, le=1_000_000)
    answer: Text | None = None
    match: Literal["exact", "word"] = "exact"

    def text(self) -> str:
        """Return what the model is sent: `line` numbered from 1 to `lines`, then the prompt."""
        return "\n".join([*(self.line.replace("{n}", str(n + 1)) for n in range(self.lines)), self.prompt])

    def accepts(self, answer: str) -> bool:
        if self.match == "exact" or self.answer is None:
            return answer == self.answer
        # Neither "Parisian" nor "1511.5" holds the word that was asked for.
        return bool(re.search(rf"(?<!\w)(?<!\d[.,]){re.escape(self.answer)}(?!\w|[.,]\d)", answer))


class Route(_Table):
    """One placement of the model on a device."""

    device: Text
    offloaded_layers: Annotated[list[int], AfterValidator(_two_or_none)]
    model_buffer_devices: list[str]
    all_model_buffers: list[str] | None = None
    expected_device_name: str | None = None
    server_args: ServerArgs = Field(default_factory=list)

    def placement(self) -> dict[str, object]:
        """Return the pinned fields of a plan, as a report spells them."""
        pins = self.model_dump(exclude={"device", "server_args"}, exclude_none=True)
        return pins | {"offloaded_layers": [str(number) for number in self.offloaded_layers]}


class DrillSettings(_Table):
    """The profile's [drill] table. Timeouts are in seconds."""

    context_tokens: int = Field(default=4096, gt=0)
    max_new_tokens: int = Field(default=96, gt=0)
    memory_overhead_bytes: int = Field(default=2 << 30, ge=0)
    memory_capacity_bytes: int | None = Field(default=None, gt=0)
    startup_timeout: float = Field(default=300, gt=0, le=86_400)
    request_timeout: float = Field(default=300, gt=0, le=86_400)
    server_args: ServerArgs = Field(default_factory=list)


class Profile(_Table):
    """What evidence must show for one model on one machine, and how a drill produces it."""

    checkpoint: Text
    model_sha256: Sha256
    server_sha256: Sha256
    server_libraries: dict[str, Sha256] | None = None
    checks: list[str] = Field(min_length=1)
    abort_case: str
    files: Files = Files()
    questions: dict[str, Question]
    routes: dict[str, Route] = Field(min_length=1)
    drill: DrillSettings = DrillSettings()

    def route(self, name: str) -> Route:
        if name not in self.routes:
            raise InputError(f"The profile has no route {name!r}: {suggest(name, self.routes)}")
        return self.routes[name]


def load_profile(path: Path | str | None = None) -> Profile:
    """Read a profile, or with no path the built-in Spark one. All its problems are reported at once."""
    source = BUILT_IN if path is None else Path(path)
    try:
        with open_text(source) as stream:
            profile = Profile.model_validate(tomllib.loads(stream.read()))
    except OSError as error:
        raise InputError(f"Cannot read the profile {source}: {error.strerror}. Check the path.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The profile {source} is not valid TOML: {error}.") from None
    except ValidationError as error:
        problems = list(_describe_errors(error))
    else:
        problems = list(_contradictions(profile))
    if problems:
        raise InputError(f"The profile {source} needs fixing:", problems)
    return profile


def _describe_errors(error: ValidationError) -> Iterator[str]:
    tables: dict[str, type[_Table]] = {
        "files": Files,
        "questions": Question,
        "routes": Route,
        "drill": DrillSettings,
    }
    for problem in error.errors():
        keys = [str(key) for key in problem["loc"]]
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            table = tables.get(keys[0], Profile) if len(keys) > 1 else Profile
            message = f"unknown key; {suggest(keys[-1], table.model_fields)}"
        yield f"{'.'.join(keys)}: {message}"


def _contradictions(profile: Profile) -> Iterator[str]:
    """Yield the problems that involve several keys."""
    for key, cases in (("checks", profile.checks), ("abort_case", [profile.abort_case])):
        for case in cases:
            if case not in profile.questions:
                yield f"{key}: there is no question {case!r}; {suggest(case, profile.questions)}"
            elif key == "checks" and profile.questions[case].answer is None:
                yield f"questions.{case}.answer: a question in `checks` needs its right answer"
    names = [name for route in profile.routes for name in profile.files.of(route)]
    uses = Counter(name.casefold() for name in [*names, REPORT_NAME])
    for name in names:
        if not _PORTABLE_NAME.fullmatch(name):
            yield f"files: {name!r} is not a file name that Windows allows; change it or the route's name"
        elif uses[name.casefold()] > 1:
            yield f"files: {name!r} would name two files; give each its own name, with {{route}} in it"
