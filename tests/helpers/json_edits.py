"""Edits of one value in a JSON file, or in a file of JSON lines, for the fuzz tests."""

import json

GONE = "(the key is removed)"
ODD = [GONE, None, 0, -1, 1, 7, 1e308, 10**30, float("nan"), "", "x", "../x", "\0", [], {}, [{}], [0], True]


def documents(path):
    text = path.read_text(encoding="utf-8")
    return [json.loads(each) for each in (text.splitlines() if path.suffix == ".jsonl" else [text])]


def paths(node, path):
    """Yield the path of every value. Of a list, only the first and the last item have one."""
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else {0, len(node) - 1} if node else ():
            yield from paths(node[key], (*path, key))


def edit(file, path, value):
    node = lines = documents(file)
    for key in path[:-1]:
        node = node[key]
    if value is GONE:
        del node[path[-1]]
    else:
        node[path[-1]] = value
    file.write_bytes("".join(json.dumps(each) + "\n" for each in lines).encode())
