"""Walking the values of a JSON document."""

from collections.abc import Iterator, Mapping


def leaves(node: object, key: str = "") -> Iterator[tuple[str, object]]:
    """Yield every value of JSON data, under its dotted key. A list of single values is one value."""
    if isinstance(node, Mapping):
        for name, each in node.items():
            yield from leaves(each, f"{key}.{name}" if key else name)
    elif isinstance(node, list) and any(isinstance(each, Mapping | list) for each in node):
        for place, each in enumerate(node):
            yield from leaves(each, f"{key}[{place}]")
    elif node is not None and node != []:
        yield key, node


def strings(node: object) -> list[str]:
    """Return every string in JSON data, but for the keys."""
    values = (value if isinstance(value, list) else [value] for _, value in leaves(node))
    return [each for listed in values for each in listed if isinstance(each, str)]
