"""`--on`, against a real server, MinIO, and workers that have none of the sender's files."""

import os

import campaigns
import pytest
from support import cli, cli_json, linux_only

import benchseal
from benchseal.store.lookup import open_store

pytestmark = [pytest.mark.slow, linux_only, pytest.mark.timeout(900)]


def test_the_senders_files_are_measured_and_weights_go_once(lab, tmp_path):
    worker = lab.worker()
    campaigns.write(worker.home, new=f"command = {campaigns.emit(2)}", tables=campaigns.CLAIM)
    campaigns.write(
        tmp_path,
        top="inputs = ['weights.bin']",
        new=f"command = {campaigns.emit(20)}",
        tables=campaigns.CLAIM,
    )
    (tmp_path / "weights.bin").write_bytes(os.urandom(5 << 20))
    (tmp_path / ".env").write_text("API_TOKEN=abcdefgh12345678\n")

    first = cli_json("run", "--on", worker.pool, cwd=tmp_path, env=lab.env, expect=1)
    assert first["comparisons"][0]["verdict"] == "equivalent"
    source = first["source"]
    assert (source["files"], source["pool"], source["worker"]) == ("sent", worker.pool, worker.name)
    assert (source["file_count"], source["left_out"]) == (3, [".env"])
    assert benchseal.verify(first["path"]).problems == []
    assert not (worker.home / "work" / "reproductions" / first["run_id"]).exists()

    store = open_store(lab.store)

    def uploads():
        listed = store.client.list_objects_v2(Bucket=store.bucket, Prefix=f"{store.prefix}.sent/files/")
        return {(each["Key"], each["LastModified"]) for each in listed["Contents"]}

    before = uploads()
    campaigns.write(tmp_path, top="inputs = ['weights.bin']", tables=campaigns.CLAIM)
    done = cli("run", "--on", worker.pool, cwd=tmp_path, env=lab.env)
    assert len(uploads() - before) == 1
    assert "weights.bin" in done.stderr
    assert worker.pool in done.stdout
    print(done.stderr, done.stdout)
