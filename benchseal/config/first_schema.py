"""The campaign keys of schema 1. Its method would ignore any other, so its runs refuse them."""

from collections.abc import Iterator

from benchseal.config import model
from benchseal.config.model import Campaign, Table

_SETTINGS = "env cwd cpus library_paths build prepare check cleanup keep"
_SCALE = "unit better exact resolution"
# As released. Nothing is ever added here.
_KEYS: dict[type[Table], str] = {
    Campaign: f"{_SETTINGS} name description inputs baseline machine gpu distinct_devices shell not_secret "
    "tune_scope budget vars cases variants harness measure metrics claims evidence proxy",
    model.Budget: "total pilot freeze measurement evidence reserve",
    model.Variant: f"{_SETTINGS} command tune tune_scope cache service",
    model.Cache: "mode snapshot pattern",
    model.Service: "command ready timeout grace",
    model.Harness: "pilot selected measure pilot_timeout measure_timeout samples",
    model.HarnessSamples: f"{_SCALE} files variant block value case where",
    model.Measure: "margin blocks warmup timeout soft_limit stdout",
    model.Metric: f"{_SCALE} pattern file select format",
    model.Claim: "variant metric cases at_least no_worse_than",
    model.Evidence: "name command matrix timeout required preset tools args env",
    model.Proxy: "pid pid_file stats_file timeout required",
}


def later_keys(campaign: Campaign) -> list[str]:
    """Those that schema 1 lacks and that are not at their defaults, and those with a value that it lacks."""
    found = list(_added(campaign, ""))
    if isinstance(campaign.shell, str):
        found.append("a named shell")
    if campaign.measure.stdout not in ("keep", "discard"):
        found.append(f'measure.stdout = "{campaign.measure.stdout}"')
    if any(each.is_profile for each in campaign.evidence):
        found.append('preset = "profile"')
    return found + [f"metrics.{name}" for name in campaign.service_metrics]


def _added(value: object, path: str) -> Iterator[str]:
    if isinstance(value, Table):
        known = _KEYS[type(value)].split()
        for name, field in type(value).model_fields.items():
            key = f"{path}.{name}".lstrip(".")
            if name in known:
                yield from _added(getattr(value, name), key)
            elif getattr(value, name) != field.get_default(call_default_factory=True):
                yield key
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from _added(each, f"{path}.{name}")
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _added(each, f"{path}[{index}]")
