"""How every benchmark reports: one Markdown row a figure, with its target and whether it was met."""


def figure(
    name: str,
    value: float,
    unit: str = "×",
    *,
    at_most: float | None = None,
    at_least: float | None = None,
    detail: str = "",
) -> None:
    """Print a figure. `detail` gives the raw numbers behind a ratio, the peer's included."""
    target, outcome = "", ""
    if at_most is not None:
        target, outcome = f"≤ {at_most:g}{unit}", "met" if value <= at_most else "**missed**"
    elif at_least is not None:
        target, outcome = f"≥ {at_least:g}{unit}", "met" if value >= at_least else "**missed**"
    shown = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    print(f"| {name} | {shown}{unit} | {target} | {outcome} | {detail} |", flush=True)


def count(name: str, found: int, runs: int, *, detail: str = "") -> None:
    """Print how many real runs did something. So few cannot show a rate, so there is no target to meet."""
    print(f"| {name} | {found} of {runs} | | | {detail} |", flush=True)
