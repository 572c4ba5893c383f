"""Jinja, set up so that users' text stays text."""

from functools import cache
from importlib.resources import files

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from benchseal import __version__, text


def _shown(value: object) -> str:
    """Format a value for a page: a dash for None, and text without control characters."""
    if value is None:
        return "–"
    return Markup(text.plain(value)) if isinstance(value, Markup) else text.plain(value)


@cache
def environment(package: str) -> Environment:
    """Load the templates in `package` and in this kit, with the helpers of `benchseal.text` as filters."""
    folders = [str(files(name)) for name in (package, "benchseal.output.pages")]
    jinja = Environment(
        loader=FileSystemLoader(folders),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for helper in (text.number, text.duration, text.size, text.quantity, text.label):
        jinja.filters[helper.__name__] = helper
    jinja.filters["counted"] = text.count  # Jinja has a `count` of its own
    jinja.globals["version"] = __version__
    return jinja


def render(package: str, template: str, /, **context: object) -> str:
    """Render a whole page, as in `render("benchseal.monitor", "report.html", summary=summary)`."""
    return environment(package).get_template(template).render(context)
