"""The compose file: validated by docker-compose, and its services run as plain processes on loopback."""

import contextlib
import glob
import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

import campaigns
import httpx
import pytest
from prefect_server import background, link, poll, prefect_cli
from support import ROOT, cli_json, linux_only, tool, unavailable

from benchseal.process import free_port

pytestmark = pytest.mark.slow
PASSWORDS = {name: secrets.token_hex(12) for name in ("POSTGRES_PASSWORD", "PREFECT_PASSWORD", "S3_PASSWORD")}


def config(env, *files):
    argv = [
        tool("docker-compose"),
        *(f"--file={name}" for name in ("compose.yaml", *files)),
        "--env-file",
        os.devnull,
        "--profile",
        "gpu",
        "config",
        "--format",
        "json",
    ]
    return subprocess.run(argv, cwd=ROOT / "docker", env=env, capture_output=True, text=True)


def test_the_compose_file_publishes_on_loopback_and_has_no_default_password():
    services = json.loads(config(PASSWORDS).stdout)["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    for build in (each["build"] for each in services.values() if "build" in each):
        users = re.findall(r"(?m)^USER (\S+)", Path(build["context"], build["dockerfile"]).read_text("utf-8"))
        assert users[-1] not in ("root", "0")
    for name in PASSWORDS:
        refused = config({**PASSWORDS, name: ""})
        assert (refused.returncode != 0, name in refused.stderr) == (True, True)


@linux_only
@pytest.mark.parametrize("missing", [None, "nsys"])
def test_the_cuda_image_installs_nsys_and_checks_for_every_tool_of_its_example(tmp_path, missing):
    """Its steps run in a real shell, on stand-ins for the programs."""
    example = tomllib.loads((ROOT / "examples" / "softmax" / "cuda.toml").read_text("utf-8"))
    needed = {
        example["build"].split()[0],
        *(each["preset"] for each in example["evidence"] if "preset" in each),
    }
    for name in {*needed, "apt-get", "rm", "useradd", "install"} - {missing}:
        (tmp_path / name).write_text('#!/bin/sh\necho "${0##*/}" "$@"\n')
        (tmp_path / name).chmod(0o755)
    for name in ("cut", "tr"):
        (tmp_path / name).symlink_to(tool(name))
    stage = (
        (ROOT / "docker" / "Dockerfile.cuda").read_text("utf-8").partition("\nFROM ")[2].replace("\\\n", "")
    )
    env = {"PATH": str(tmp_path), **dict.fromkeys(re.findall(r"(?m)^ARG (\w+)", stage), "12.8.1")}
    install, check = (
        subprocess.run(step, shell=True, env=env, capture_output=True, text=True)
        for step in re.findall(r"(?m)^RUN (.*)", stage)[:2]
    )
    assert "cuda-nsight-systems-12-8" in install.stdout.split()
    assert (check.returncode == 0) is (missing is None)
    assert missing or {line.split()[0] for line in check.stdout.splitlines()} == needed


@linux_only
def test_the_counters_file_leaves_the_capability_with_a_user_who_is_not_root():
    worker = json.loads(config(PASSWORDS, "compose.counters.yaml").stdout)["services"]["gpu-worker"]
    assert (worker["user"], worker["cap_add"]) == ("root", ["SYS_ADMIN"])
    assert worker["command"][:2] == ["prefect", "worker"]

    def user_and_capability(*prefix):
        status = subprocess.check_output([*prefix, "cat", "/proc/self/status"], text=True)
        fields = {line.split()[0]: line.split()[1:] for line in status.splitlines()}
        return int(fields["Uid:"][0]), bool(int(fields["CapEff:"][0], 16) >> 21 & 1)

    if user_and_capability() != (0, True):
        pytest.skip("only root with CAP_SYS_ADMIN starts as that container does")
    words = " ".join(worker["entrypoint"][:-2]).replace("uid=benchseal", "uid=nobody")
    setpriv = words.replace("gid=benchseal", "gid=65534").split()
    assert user_and_capability(*setpriv) == (65534, True)
    assert user_and_capability(*(word for word in setpriv if "caps" not in word)) == (65534, False)


def postgres(service, port, folder):
    """What the image's entry point does with its variables. PostgreSQL refuses to run as root."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    programs, env = Path(found or unavailable("initdb")).resolve().parent, service["environment"]
    user = {"user": "nobody", "cwd": folder} if os.geteuid() == 0 else {}
    folder.chmod(0o777)
    (folder / "password").write_text(env["POSTGRES_PASSWORD"])
    data, login = ["-D", folder / "data"], ["-U", env["POSTGRES_USER"], "--pwfile", folder / "password"]
    subprocess.run([programs / "initdb", *data, *login, "-A", "scram-sha-256", "-N"], check=True, **user)
    create = f"CREATE DATABASE {env['POSTGRES_DB']}\n".encode()
    subprocess.run([programs / "postgres", "--single", *data, "postgres"], input=create, check=True, **user)
    argv = [programs / "postgres", *data, "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
    return background(argv, folder / "postgres.out", env={}, **user)


@linux_only
@pytest.mark.timeout(600)
def test_the_services_settings_work_together(tmp_path):
    ports = {port: str(free_port()) for port in ("4200", "5432", "9000")}
    text = json.dumps(json.loads(config(PASSWORDS).stdout)["services"])
    origins = json.loads(text)["server"]["environment"]["PREFECT_SERVER_CORS_ALLOWED_ORIGINS"]
    text = re.sub(r"(?<=//)(server|s3)(?=:)|0\.0\.0\.0|(?<=HOST\": \")postgres", "127.0.0.1", text)
    text = re.sub(r"(?<=[:\"])(4200|5432|9000)\b", lambda match: ports[match[1]], text)
    text = text.replace("/home/benchseal", str(tmp_path)).replace('"/data"', f'"{tmp_path}/s3"')
    services = json.loads(text)
    services["server"]["environment"]["PREFECT_SERVER_CORS_ALLOWED_ORIGINS"] = origins
    campaigns.write(tmp_path / "campaigns", tables=campaigns.CLAIM)
    tool("minio")

    def environment(name):
        return {**services[name]["environment"], "HOME": str(tmp_path), "PREFECT_HOME": str(tmp_path / name)}

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(postgres(services["postgres"], ports["5432"], folder))
        for name in ("postgres", "s3", "server", "bucket", "bucket", "deploy", "worker"):
            service, log = services[name], tmp_path / f"{name}.out"
            if service.get("command"):
                started = background(
                    service["command"], log, env=environment(name), cwd=tmp_path / "campaigns"
                )
                process = stack.enter_context(started)
            if "healthcheck" in service:
                probe = service["healthcheck"]["test"][1:]
                poll(lambda probe=probe: subprocess.run(probe, capture_output=True).returncode == 0)
            elif "restart" not in service:
                assert process.wait() == 0

        env = environment("worker")
        assert httpx.post(f"{env['PREFECT_API_URL']}/flows/count").status_code == 401
        foreign = httpx.get(f"{env['PREFECT_API_URL']}/health", headers={"Host": "page.example"})
        assert foreign.status_code == 403
        assert httpx.get(f"{env['PREFECT_API_URL']}/health", headers={"Host": "server:4200"}).is_success
        address, _, code = cli_json("serve", "--link", env=environment("server"))["sign_in_url"].partition(
            "#"
        )
        assert httpx.post(address, headers={"X-Code": code}).is_success
        prefect_cli("deployment", "run", "campaign/default", "--watch", "--watch-interval", 1, env=env)
        assert cli_json("show", "latest", env=env)["claims"][0]["status"] == "holds"
        assert cli_json("verify", "latest", env=env)["problems"] == []
        login = ("admin", PASSWORDS["PREFECT_PASSWORD"])
        shown = httpx.post(f"{env['PREFECT_API_URL']}/artifacts/filter", auth=login, timeout=60).json()
        report = link(next(each for each in shown if each["key"] == "tiny-report"))
        page = f"http://127.0.0.1:{ports['4200']}{report}"
        assert [httpx.get(page, auth=each, timeout=60).status_code for each in (None, login)] == [401, 200]
    assert not (tmp_path / "server" / "prefect.db").exists()
