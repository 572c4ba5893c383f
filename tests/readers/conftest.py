import json

import pytest

from benchseal.readers import read_samples


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "output"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return read_samples(path, **options)

    return read
