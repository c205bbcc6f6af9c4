from typing import NamedTuple

import pytest

import weald
from weald.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a command in an empty folder that holds auctions.csv."""
    monkeypatch.chdir(tmp_path)
    weald.write_table(weald.sample_table(400), "auctions.csv")

    def run(line, *more, status=0):
        ran = Ran(main([*line.split(), *more]), *capfd.readouterr())
        assert ran.status == status, ran.err
        return ran

    return run
