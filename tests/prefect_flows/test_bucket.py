"""Flow runs whose store is a bucket of a real MinIO."""

import json
import os
import subprocess
import sys

import campaigns
import pytest
import s3_servers
from prefect_server import artifacts, client_of, http_client, link

from benchseal.store.lookup import find_run

pytestmark = pytest.mark.slow
STORE = "s3://runs/team"
# Another program, which does not import benchseal.
READ = """
import json, sys, prefect
for run in sys.argv[1:]:
    print(json.dumps(prefect.get_client(sync_client=True).read_flow_run(run).state.result()))
"""


def as_an_earlier_release_left_it(client, state):
    """A flow run with the same result, behind the two nested blocks that prefect-aws saved."""

    def block(slug, **fields):
        kind = client.read_block_type_by_slug(slug)
        schema = client.get_most_recent_block_schema_for_block_type(kind.id)
        body = {"block_type_id": str(kind.id), "block_schema_id": str(schema.id), **fields}
        return client.request("POST", "/block_documents/", json=body).json()["id"]

    credentials = {"$ref": {"block_document_id": block("aws-credentials", is_anonymous=True, data={})}}
    data = {"bucket_name": "runs", "bucket_folder": "team/.prefect-results", "credentials": credentials}
    stored = {
        **state.data.model_dump(mode="json"),
        "storage_block_id": block("s3-bucket", name="old", data=data),
    }
    run = client.request(
        "POST", "/flow_runs/", json={"flow_id": str(client.create_flow_from_name("campaign"))}
    )
    ended = {"state": {"type": "COMPLETED", "data": stored}, "force": True}
    client.request("POST", f"/flow_runs/{run.json()['id']}/set_state", json=ended)
    return run.json()["id"]


def test_results_and_reports_come_from_the_bucket_and_older_results_still_do(tmp_path, monkeypatch):
    from benchseal.deployments.server import embedded_server
    from benchseal.flows.campaign import campaign

    file, home = campaigns.write(tmp_path), tmp_path / "home"
    with s3_servers.minio(tmp_path) as env:
        for name, value in {**env, "BENCHSEAL_WORK_DIR": str(tmp_path / "work")}.items():
            monkeypatch.setenv(name, value)
        # A server of its own, which has the bucket's credentials and no copy of the run.
        apart = {"BENCHSEAL_WORK_DIR": str(tmp_path / "other")}
        with (
            embedded_server(home, recording_only=True, env=apart) as server,
            client_of(server.api_url, home, server.credentials.password) as api,
            http_client(server.credentials) as http,
        ):
            new = campaign(file=str(file), store=STORE, return_state=True).state_details.flow_run_id
            listed = s3_servers.client(env).list_objects_v2(Bucket="runs", Prefix="team/.prefect-results/")
            assert len(listed["Contents"]) == 7
            blocks = api.request("POST", "/block_documents/filter", json={"include_secrets": True}).text
            assert env["AWS_SECRET_ACCESS_KEY"] not in blocks

            run, shown = find_run("latest", STORE), artifacts(api, new)
            report = server.url + link(shown["tiny-report"])
            assert http.get(report).content == (run.data / "report.html").read_bytes()
            assert http.get(report.replace("report.html", "none.html")).status_code == 404
            assert run.id in http.get(server.url + link(shown["tiny-history"])).text

            old = as_an_earlier_release_left_it(api, api.read_flow_run(new).state)
            reader = {**os.environ, "PREFECT_API_URL": server.api_url}
            reader["PREFECT_API_AUTH_STRING"] = server.credentials.password
            printed = subprocess.check_output([sys.executable, "-c", READ, str(new), old], env=reader)
            assert [json.loads(line)["path"] for line in printed.splitlines()] == [run.location] * 2


def test_somebody_elses_bucket_block_is_not_read_with_our_credentials():
    from benchseal.tasks.bucket import BucketResults

    with pytest.raises(ValueError, match="Install prefect-aws"):
        BucketResults(bucket_name="theirs", bucket_folder="data", credentials={})
