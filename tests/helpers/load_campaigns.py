"""Small campaigns on scripted servers."""

import json
import shutil
import textwrap

import campaigns
import scripted_llm

# No test may fail because a busy machine held the client up.
LOAD = "concurrency = 2\nrequests = 4\ninput_tokens = 12\noutput_tokens = 4\nmax_lag = 60"


def service(**script):
    command = campaigns.python("llm.py", "{port}", *(f"{name}={value}" for name, value in script.items()))
    return f'service = {{ command = {command}, ready = "http://127.0.0.1:{{port}}/health", grace = 0 }}'


def url(server):
    return f"url = {json.dumps(server.url)}"


def write(folder, old, new, *, load=LOAD, top="", measure="blocks = 3\nwarmup = 0", tables="[metrics.ttft]"):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(scripted_llm.__file__, folder / "llm.py")
    parts = [
        f'name = "servers"\n{top}',
        f"[load]\n{load}" if load else "",
        f"[measure]\n{measure}",
        f"[variants.old]\n{old}",
        f"[variants.new]\n{new}",
        textwrap.dedent(tables),
    ]
    (folder / "campaign.toml").write_text("\n".join(parts), encoding="utf-8")
    return folder / "campaign.toml"
