"""The manual's recipe for ssh, as it is written, against an sshd on loopback."""

import getpass
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import campaigns
import pytest
from prefect_server import background, poll
from remote_workers import as_other_machine, can_isolate
from repositories import put
from support import ROOT, call, call_json, linux_only, tool, unavailable

from benchseal.process import free_port

pytestmark = [pytest.mark.slow, linux_only]
USER = 61100


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_ssh_recipe_brings_back_a_sealed_run(tmp_path):
    if os.geteuid() == 0 and not can_isolate():
        unavailable("a way to run sshd as another user")
    sshd, port = Path(tool("sshd")).resolve(), free_port()
    laptop, gpu, programs = tmp_path / "laptop", tmp_path / "gpu", tmp_path / "bin"
    other_machine = as_other_machine(gpu, USER, sshd.parents[1])
    for key in (tmp_path / "key", gpu / "host-key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    if other_machine:
        os.chown(gpu / "host-key", USER, USER)
    variables = f"PATH={Path(sys.executable).parent}:/usr/bin:/bin HOME={gpu} BENCHSEAL_LOCK_DIR={gpu}/locks"
    server = f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {gpu}/host-key
        AuthorizedKeysFile {gpu}/authorized
        PasswordAuthentication no
        StrictModes no
        PidFile none
        ForceCommand cd {gpu} && env {variables} sh -c "$SSH_ORIGINAL_COMMAND"
    """
    client = f"""
        Host gpu
        HostName 127.0.0.1
        Port {port}
        User {gpu.name if other_machine else getpass.getuser()}
        IdentityFile {tmp_path}/key
        IdentitiesOnly yes
        UserKnownHostsFile {tmp_path}/known
        StrictHostKeyChecking accept-new
        BatchMode yes
    """
    put(gpu, {"sshd.conf": server, "authorized": (tmp_path / "key.pub").read_text()})
    put(tmp_path, {"ssh.conf": client})
    for name, flags in (("ssh", ""), ("scp", "-O")):  # sftp would start in the real home folder
        put(programs, {name: f'#!/bin/sh\nexec {tool(name)} {flags} -F {tmp_path}/ssh.conf "$@"\n'})
        (programs / name).chmod(0o755)
    campaigns.write(laptop, tables=campaigns.CLAIM)
    call("pack", "campaign.toml", "-o", "job.tar.gz", cwd=laptop)
    recipe = re.search(
        r"```sh\n(scp job.*?)```", (ROOT / "docs/operations/remote.md").read_text("utf-8"), re.DOTALL
    )[1]

    argv = [*other_machine, sshd, "-D", "-e", "-f", gpu / "sshd.conf"]
    with background(argv, tmp_path / "sshd.out", env={}) as daemon:
        poll(lambda: daemon.poll() is not None or is_listening(port))
        env = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}"}
        subprocess.run(["sh", "-ec", recipe], cwd=laptop, env=env, stdin=subprocess.DEVNULL, check=True)

    result = call_json("show", "result.tar.gz", cwd=laptop)
    assert (result["claims"][0]["status"], result["source"]["files"]) == ("holds", "packed")
