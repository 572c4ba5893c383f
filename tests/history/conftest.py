import pytest
import s3_servers


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The URL of a store in a real MinIO."""
    with s3_servers.minio(tmp_path) as env:
        for name, value in {**env, "BENCHSEAL_WORK_DIR": str(tmp_path / "work")}.items():
            monkeypatch.setenv(name, value)
        yield f"s3://{s3_servers.BUCKET}/team"
