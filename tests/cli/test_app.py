import os
import subprocess
import sys
from pathlib import Path

import pytest

import weald


def test_help_loads_no_heavy_library():
    script = "import sys; from weald.cli import main; main(['fit', '--help']); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--target" in out
    assert not {"numpy", "pandas", "pyarrow", "numba", "sklearn", "rich"} & set(out.split())


def test_no_command_shows_the_commands(run):
    assert "predict" in run("").out
    assert weald.__version__ in run("--version").out


def test_describe_shows_every_column_even_one_that_fitting_would_refuse(run):
    Path("t.csv").write_text("day;price;note\n03/04/2021;1,5;\x1b[31mx\n05/04/2021;2,5;y\n")
    out = run("describe t.csv -o summary.csv").out
    assert "decimal comma" in out
    assert "\x1b" not in out
    assert weald.read_table("summary.csv")["flag"][0] == "unreadable"


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("describe auction.csv", 1, "no such file. Did you mean 'auctions.csv'?"),
        ("describe auctions.csv --type knd=text", 1, "Did you mean 'kind'?"),
        ("describe auctions.csv --type kind", 1, "NAME=VALUE"),
        ("describe auctions.csv --encoding nonesuch", 1, "no encoding 'nonesuch'"),
        ("describe auctions.csv -o auctions.csv", 1, "also an input"),
        ("descibe auctions.csv", 2, "describe"),
        ("fit auctions.csv", 2, "--target"),
        ("fit auctions.csv --targt price", 2, "--target"),
        ("fit auctions.csv --target prise", 1, "Did you mean 'price'?"),
        ("fit auctions.csv --target sold", 1, "holds dates"),
        ("fit auctions.csv --target kind --log-target", 1, "is not a number"),
        ("compare auctions.csv --target buyer --log-target --task classification", 1, "is for regression"),
        ("fit auctions.csv --target price --ignore make,regoin", 1, "Did you mean 'region'?"),
        ("fit auctions.csv --target price --time sould", 1, "Did you mean 'sold'?"),
        ("fit auctions.csv --target price --trees many", 2, "--trees"),
        ("fit auctions.csv --target price --model forrest", 1, "Did you mean 'forest'?"),
        ("fit auctions.csv --target price -o absent/m.weald", 1, "does not exist"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, line, status, cause):
    (message,) = run(line, status=status).err.splitlines()
    assert cause in message
    assert os.listdir() == ["auctions.csv"]
