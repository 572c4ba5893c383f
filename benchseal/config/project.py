"""A campaign in its folder: the environment and the commands that its templates stand for here."""

import os
import re
import shlex
import sys
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from benchseal.config import shell
from benchseal.config.campaign import Campaign
from benchseal.config.environment import EnvironmentPlan
from benchseal.config.placeholders import Scope
from benchseal.config.portable_paths import PortablePaths
from benchseal.config.tables import Settings
from benchseal.core.fairness import CHECKS, Check
from benchseal.errors import InputError
from benchseal.files import read_json
from benchseal.machine.host import SPEED_VARIABLES
from benchseal.masking import Masker, secrets_in
from benchseal.masking.masker import as_line, with_variables
from benchseal.masking.values import looks_generated
from benchseal.process import Command
from benchseal.records import Scalar
from benchseal.revisions.checkout import Checkout
from benchseal.schemas.revision import Revision
from benchseal.schemas.suite_survey import SuiteSurvey

HOOKS = ("prepare", "check", "cleanup")
SETUP_HOOKS = ("setup", "teardown")  # these go round many trials
_FREE_TEXT = (*HOOKS, *SETUP_HOOKS, "command", "build", "ready", "args", "matrix", "description")
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")


def library_variable() -> str:
    """Name the variable in which this system's loader looks for libraries first."""
    return {"win32": "PATH", "darwin": "DYLD_LIBRARY_PATH"}.get(sys.platform, "LD_LIBRARY_PATH")


class CommandUse(NamedTuple):
    """One place where the campaign file gives a command."""

    key: str
    role: str
    template: shell.Template
    variant: str | None = None
    evidence: int | None = None
    is_prefix: bool = False  # only the start of a command, to which its kind adds arguments


@dataclass(frozen=True)
class Project:
    """A campaign with the folder that its paths count from, and its checkouts."""

    campaign: Campaign  # with `--set` applied
    root: Path
    file: Path | None  # None for `compare`
    overrides: Mapping[str, str]
    checkouts: Mapping[str, Checkout] = field(default_factory=dict)  # by variant, once a run has pinned them
    accepted_outside: tuple[Check, ...] = ()  # the checks that `accepting` added to the campaign's

    def accepting(self, checks: Iterable[Check]) -> Self:
        """Return the project with the failure of these fairness checks accepted too, as by `--accept`."""
        if not (added := set(checks) - set(self.campaign.accept)):
            return self
        accept = [each for each in CHECKS if each in added or each in self.campaign.accept]
        outside = tuple(each for each in CHECKS if each in added or each in self.accepted_outside)
        campaign = self.campaign.model_copy(update={"accept": accept})
        return replace(self, campaign=campaign, accepted_outside=outside)

    def judged_by(self, metric: str | None) -> Self:
        """Return the project with the metric that its pilot chose, and with the same masker."""
        return self._with_campaign(self.campaign.judged_by(metric)) if metric else self

    def surveyed(self, survey: SuiteSurvey | None) -> Self:
        """Return the project with the cases that its pilot found, and with the same masker."""
        return self._with_campaign(self.campaign.surveyed(survey)) if survey else self

    def narrowed_to(self, names: Iterable[str]) -> Self:
        """Return the project with only its baseline and these variants, and with the same masker."""
        return self._with_campaign(self.campaign.narrowed_to(names))

    def _with_campaign(self, campaign: Campaign) -> Self:
        project = replace(self, campaign=campaign)
        vars(project)["masker"] = self.masker
        return project

    @cached_property
    def scope(self) -> Scope:
        """The placeholders that have one value throughout: `[vars]`, and {here}."""
        return Scope({**self.campaign.vars, **({"here": self.root} if self.campaign.offers_here else {})})

    @cached_property
    def environment_plan(self) -> EnvironmentPlan | None:
        """What the campaign's `[environment]` comes to here, if it has one."""
        return EnvironmentPlan(self.campaign.environment, self.root) if self.campaign.environment else None

    def revs(self) -> dict[str, str]:
        """Return the revision of each variant that names one."""
        variants = self.campaign.variants.items()
        return {name: self.scope.expand(variant.rev) for name, variant in variants if variant.rev}

    def at(self, revisions: Mapping[str, Revision], owner: str | None = None) -> Self:
        """Return the project with a checkout for each of these variants, even for two that are built alike.

        The checkouts of an `owner` are shared with no other run.
        """
        checkouts: dict[str, Checkout] = {}
        for name in (name for name in self.revs() if name in revisions):
            recipe = [
                [shell.argv(use.template, self.scope) for use in self.builds(name)],
                self.campaign.setting(name, "cwd"),
                [sorted(each.env.items()) for each in self.settings_of(name)],
                *filter(None, [owner]),
            ]
            taken = {each.folder for each in checkouts.values()}
            twins = (Checkout.of(revisions[name], [recipe, twin]) for twin in range(len(taken) + 1))
            checkouts[name] = next(each for each in twins if each.folder not in taken)
        return replace(self, checkouts=checkouts)

    def base(self, variant: str | None) -> Path:
        """Return the folder that a variant's paths count from."""
        return self.checkouts[variant].base if variant and variant in self.checkouts else self.root

    def places(self, programs: Mapping[str, str] | None = None) -> PortablePaths:
        """Return the converter between paths and their portable names."""
        return PortablePaths(self.root, programs, {name: each.top for name, each in self.checkouts.items()})

    def builds(self, variant: str | None) -> list[CommandUse]:
        """Return the builds that run in a variant's checkout, or with None, in the campaign's folder."""
        revs = self.revs()
        return [
            use
            for use in self.uses()
            if use.role == "build" and (use.variant if use.variant in revs else None) == variant
        ]

    @cached_property
    def variants_use_shell(self) -> bool:
        """Whether the variants' commands run in a shell.

        If one needs it, all get it, so that all pay for it.
        """
        if self.campaign.shell is not None:
            return bool(self.campaign.shell)
        commands = (variant.command for variant in self.campaign.variants.values())
        return any(isinstance(command, str) and shell.needs_shell(command) for command in commands)

    @cached_property
    def masker(self) -> Masker:
        """The masker for all that a run of this campaign stores or shows."""
        campaign, public = self.campaign, self.campaign.not_secret
        named = {name: os.environ[name] for name in self.named_variables() if name in os.environ}
        secrets = self.written_secrets() | secrets_in(named, (), public)
        secrets |= {value for name, value in named.items() if name not in public and looks_generated(value)}
        secrets |= {os.environ.get(name, "").strip() for name in campaign.kind.secret_variables(campaign)}
        recorded = [
            self.scope.expand(str(campaign.whole())),
            *named.values(),
            *(os.environ.get(name, "") for name in SPEED_VARIABLES),
            str(self.root),
        ]
        masker = Masker.for_commands((), public, secrets=secrets, published="\n".join(recorded))
        for path in self.root.glob(".env*"):  # a build reads these too, and nothing observes a build
            masker.learn(str(path))
        return masker

    def written_secrets(self) -> set[str]:
        """Collect the secrets in the campaign's commands, addresses and variables."""
        campaign, expand, public = self.campaign, self.scope.expand, self.campaign.not_secret
        commands: list[str | Sequence[object]] = [use.template for use in self.uses()]
        commands += campaign.kind.texts_with_secrets(campaign)
        tables = [
            {name: with_variables(expand(value), os.environ) for name, value in table.items()}
            for table in (campaign.vars, *self._env_tables())
        ]
        variables = ChainMap(*tables[1:], dict(os.environ))
        lines = [with_variables(expand(as_line(each)), variables) for each in commands]
        return secrets_in({}, lines, public).union(*(secrets_in(table, (), public) for table in tables))

    def _env_tables(self) -> list[dict[str, Scalar]]:
        """Return the `env` tables of the campaign, the variants and the evidence."""
        campaign = self.campaign
        tables = [campaign.env, *(variant.env for variant in campaign.variants.values())]
        return tables + [evidence.env for evidence in campaign.evidence]

    def named_variables(self) -> list[str]:
        """Name the environment variables that commands and `env` values refer to."""
        tables = self._env_tables()
        texts = [str(use.template) for use in self.uses()] + [str(list(table.values())) for table in tables]
        return sorted({name for text in texts for name in _VARIABLE.findall(text)})

    def masked_campaign(self) -> dict[str, Any]:
        """Return the campaign as it is stored. Names and cases identify the samples, so they stay."""
        kind = self.campaign.kind
        of_kind = {*kind.keys.tables, *(kind.keys.variant.model_fields if kind.keys.variant else ())}

        def mask(node: Any) -> Any:
            if isinstance(node, list):
                return [mask(each) for each in node]
            return (
                {key: masked(key, value) for key, value in node.items()} if isinstance(node, dict) else node
            )

        def masked(key: str, value: Any) -> Any:
            if key in of_kind:
                return value and kind.masked(key, value, self.masker)
            if key in ("env", "vars"):
                return self.masker.variables(value)
            if key == "variants" and isinstance(value, dict):
                return {name: mask(variant) for name, variant in value.items()}
            if key in ("cases", "tune", "metrics", "claims", "budget"):
                return value
            return self.masker.document(value) if key in _FREE_TEXT else mask(value)

        return dict(mask(self.campaign.whole()))

    @cached_property
    def _kind_builds(self) -> list[CommandUse]:
        return list(self.campaign.kind.builds(self))

    def uses(self) -> Iterator[CommandUse]:
        """Yield every command of the campaign. A shared hook appears once for each variant that it serves."""
        campaign = self.campaign
        if campaign.build and not (
            campaign.variants and all(each.rev for each in campaign.variants.values())
        ):
            yield CommandUse("build", "build", campaign.build)
        for name, variant in campaign.variants.items():
            key = f"variants.{name}"
            if campaign.build and variant.rev:
                yield CommandUse("build", "build", campaign.build, name)
            if variant.build:
                yield CommandUse(f"{key}.build", "build", variant.build, name)
            if variant.service:
                yield CommandUse(f"{key}.service.command", "service", variant.service.command, name)
            if variant.command:
                yield CommandUse(f"{key}.command", "command", variant.command, name)
            for hook in (*SETUP_HOOKS, *HOOKS):
                if template := campaign.setting(name, hook):
                    yield CommandUse(
                        f"{key}.{hook}" if getattr(variant, hook) else hook, hook, template, name
                    )
        yield from self._kind_builds
        yield from campaign.kind.commands(campaign)
        for index, evidence in enumerate(campaign.evidence):
            for own in evidence.hosts:
                if evidence.command and (own is None or own in campaign.variants):
                    yield CommandUse(f"evidence[{index}].command", "evidence", evidence.command, own, index)

    def uses_shell(self, role: str) -> bool | None:
        """Whether commands in this role run in a shell. None leaves it to each command."""
        if self.own_shell:
            return True
        return self.variants_use_shell if role == "command" else None

    @property
    def own_shell(self) -> list[str]:
        """The shell that the campaign names, with its flags."""
        return self.campaign.shell.split() if isinstance(self.campaign.shell, str) else []

    def settings_of(self, variant: str | None) -> list[Settings]:
        """Return the campaign's settings, then the variant's, which override them."""
        return [self.campaign, *([self.campaign.variants[variant]] if variant else [])]

    def cwd(self, variant: str | None, scope: Scope) -> Path:
        """Return the folder in which a variant's commands run."""
        folder, base = self.campaign.setting(variant, "cwd"), self.base(variant)
        return base / scope.expand(folder) if folder and scope.resolves(folder) else base

    def environment(
        self, variant: str | None, scope: Scope, extra: Mapping[str, object] | None = None
    ) -> dict[str, str]:
        """Return a command's variables: this process's, then the campaign's, the variant's and `extra`.

        `${NAME}` in a value is what was set before it. A value whose placeholder means nothing for this
        command, such as `{seed}` for `build`, is left out.
        """
        env = self.environment_plan.activated(os.environ) if self.environment_plan else dict(os.environ)
        for table in (*(settings.env for settings in self.settings_of(variant)), extra or {}):
            for name, value in table.items():
                if scope.resolves(value) or scope.selection is not None:
                    pieces = re.split(r"\$\{(\w+)\}", value) if isinstance(value, str) else [value]
                    env[name] = "".join(
                        env.get(str(piece), "") if index % 2 else scope.expand(piece)
                        for index, piece in enumerate(pieces)
                    )
        if folders := self.library_paths(variant):
            name = library_variable()
            env[name] = os.pathsep.join([*map(str, folders), *filter(None, [env.get(name)])])
        if variant and variant in self.checkouts:
            return self.checkouts[variant].environment(env, self.cwd(variant, scope))
        return env

    def library_paths(self, variant: str | None) -> list[Path]:
        """Return a variant's library folders.

        Relative entries of a JSON file count from that file, and a file that is not built yet lists none.
        """
        given = self.campaign.setting(variant, "library_paths")
        if not isinstance(given, str):
            return [self.base(variant) / self.scope.expand(folder) for folder in given or []]
        file = self.base(variant) / self.scope.expand(given)
        try:
            folders = read_json(file)["library_paths"]
            if not isinstance(folders, list):
                raise TypeError("it is not a list")
            return [file.parent / folder for folder in folders]
        except FileNotFoundError:
            return []
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f'{given} must be JSON like {{"library_paths": ["lib"]}}: {error}') from None

    def cpus(self, variant: str | None) -> list[int]:
        """Return the CPUs to which a variant is pinned, if any. Raises ValueError for a malformed list."""
        given = self.campaign.setting(variant, "cpus")
        if not isinstance(given, str):
            return list(given or [])
        spans = [part.strip().partition("-") for part in self.scope.expand(given).split(",")]
        if any(int(first) > int(last or first) for first, _, last in spans):
            raise ValueError("a range of CPUs must rise")
        return [
            cpu for first, _, last in spans for cpu in range(int(first), min(int(last or first), 1 << 16) + 1)
        ]

    def command_of(self, use: CommandUse, scope: Scope) -> Command:
        """Build the command of one use.

        The campaign's own build ignores `cwd`, in a checkout as elsewhere.
        """
        command = self.command(use.role, use.template, use.variant, scope)
        if use.key == "build" and use.variant:
            base = self.base(use.variant)
            return replace(command, cwd=base, env={**(command.env or {}), "PWD": str(base)})
        return command

    def command(
        self, role: str, template: shell.Template, variant: str | None, scope: Scope, **options: Any
    ) -> Command:
        """Build a command from its template, with the variant's folder, environment and CPUs."""
        argv = shell.argv(template, scope, shell=self.uses_shell(role), program=self.own_shell)
        env = self.environment(variant, scope)
        if role == "command" and (stdin := self.campaign.setting(variant, "stdin")) and scope.resolves(stdin):
            options["stdin"] = self.root / scope.expand(stdin)
        # macOS takes DYLD_ variables away from its own programs, of which the shell is one.
        if argv[:2] == ["/bin/sh", "-c"] and argv[2:] and (paths := env.get("DYLD_LIBRARY_PATH")):
            argv[2] = f"export DYLD_LIBRARY_PATH={shlex.quote(paths)}; {argv[2]}"
        return Command(
            argv,
            cwd=self.root if role == "build" and not variant else self.cwd(variant, scope),
            env=env,
            cpus=() if role == "build" else self.cpus(variant),
            **options,
        )
