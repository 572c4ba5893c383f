"""Validation of a campaign's commands, and of the settings that they run in."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from benchseal.config import shell
from benchseal.config.placeholder_scope import available_names, constant_names, unknown_placeholders
from benchseal.config.placeholders import names_in
from benchseal.config.project import CommandUse, Project


def command_problems(project: Project) -> Iterator[str]:
    """List the commands that cannot be parsed, or use a placeholder that has no value there."""
    for use in project.uses():
        yield from _syntax_problems(use)
        yield from unknown_placeholders(
            use.key, use.template, available_names(project.campaign, use.role, use.variant, use.evidence)
        )


def _syntax_problems(use: CommandUse) -> Iterator[str]:
    """Report a command that is empty or has an open quote."""
    try:
        if (
            isinstance(use.template, str)
            and not shell.needs_shell(use.template)
            and not shell.split(use.template)
        ):
            yield f"{use.key}: the command is empty"
    except ValueError as error:
        yield f"{use.key}: {str(error).lower()}; close the quote, or write the command as a list"


def setting_problems(project: Project) -> Iterator[str]:
    """List what is wrong with folders, variables, CPUs, revisions, services and tuning."""
    campaign = project.campaign
    yield from unknown_placeholders("inputs", campaign.inputs, constant_names(campaign))
    for variant in campaign.variants or [None]:
        known = available_names(campaign, "command", variant)
        for prefix, settings in zip(("", f"variants.{variant}."), project.settings_of(variant), strict=False):
            yield from unknown_placeholders(f"{prefix}cwd", settings.cwd, known)
            yield from unknown_placeholders(f"{prefix}stdin", settings.stdin, known)
            yield from unknown_placeholders(f"{prefix}output", settings.output, known)
            yield from unknown_placeholders(f"{prefix}keep", settings.keep, known)
            yield from unknown_placeholders(
                f"{prefix}library_paths", settings.library_paths, constant_names(campaign)
            )
            for name, value in settings.env.items():
                yield from unknown_placeholders(f"{prefix}env.{name}", value, known)
                if "=" in name:
                    yield f"{prefix}env.{name}: a variable's name cannot hold '='"
        yield from unknown_placeholders("measure.same_output", campaign.measure.same_output, known)
        for name, metric in campaign.metrics.items():
            yield from unknown_placeholders(f"metrics.{name}.file", metric.file, known)
        try:
            project.cpus(variant)
        except ValueError:
            yield (
                f'cpus: {campaign.setting(variant, "cpus")!r} is not a list of CPUs; write [2, 3] or "0-3,8"'
            )
    for name, own in campaign.variants.items():
        key = f"variants.{name}"
        yield from unknown_placeholders(f"{key}.rev", own.rev, campaign.vars)
        if own.rev and not project.revs()[name].strip():
            yield f"{key}.rev: it is empty; name a branch, a tag, a commit or WORKTREE"
        if own.cache:
            yield from unknown_placeholders(
                f"{key}.cache.snapshot", own.cache.snapshot, {*constant_names(campaign), *campaign.cases}
            )
        if own.service:
            yield from _service_start_problems(project, name)
            yield from unknown_placeholders(
                f"{key}.service.ready", own.service.ready, available_names(campaign, "service", name)
            )
            if not _is_address(project.scope.expand(own.service.ready)):
                yield (
                    f"{key}.service.ready: give a URL such as http://127.0.0.1:{{port}}/health or "
                    "tcp://127.0.0.1:{port}"
                )
        used = set(
            names_in(
                [
                    *own.env.values(),
                    *campaign.env.values(),
                    *(campaign.setting(name, each) for each in ("cwd", "stdin")),
                ]
            )
        )
        used.update(each for use in project.uses() if use.variant == name for each in names_in(use.template))
        for unused in own.tune.keys() - used if own.command else ():
            yield (
                f"{key}.tune.{unused}: no command uses {{{unused}}}, so tuning it would only pick noise; "
                "use it or remove it"
            )


def _is_address(url: str) -> bool:
    """Whether a service's `ready` is a URL.

    A placeholder with no value yet may stand for its host or port.
    """
    filled = re.sub(r"\$?\{[^}]*}", "1", url).replace("[1]", "[::1]")
    try:
        _ = urlsplit(filled).port
    except ValueError:
        return False
    return bool(re.match(r"(https?|tcp)://[^/]", url))


def _service_start_problems(project: Project, variant: str) -> Iterator[str]:
    """Report the settings of a service that differ between cases, since it starts once for all of them."""
    campaign, own = project.campaign, project.campaign.variants[variant]
    varying = {name for name, values in campaign.cases.items() if len(values) > 1}
    if varying and campaign.setting(variant, "tune_scope") == "case":
        varying |= {name for name, values in own.tune.items() if len(values) > 1}
    prefix = f"variants.{variant}."
    settings: dict[str, object] = {
        f"env.{name}": value for name, value in campaign.env.items() if name not in own.env
    }
    settings |= {f"{prefix}env.{name}": value for name, value in own.env.items()}
    settings[f"{prefix if own.cwd else ''}cwd"] = campaign.setting(variant, "cwd")
    settings[f"{prefix}cache.snapshot"] = own.cache and own.cache.snapshot
    for key, template in settings.items():
        for name in varying.intersection(names_in(template)):
            yield (
                f"{key}: {{{name}}} differs between cases, but the service of {variant} starts once for "
                "all of "
                "them, and would get only the first; pass it in the variant's command, or measure each value "
                "in a run of its own"
            )
