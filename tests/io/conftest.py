import pytest

import weald
from weald.io import delimited, json_lines


@pytest.fixture
def read(tmp_path):
    def read(contents, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return weald.read_table(path, **options)

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 64)
    monkeypatch.setattr(delimited, "_block_bytes", lambda width: 97)
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 10)
