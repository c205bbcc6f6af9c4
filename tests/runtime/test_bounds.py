"""The mode in which kernels check their pointers. It is chosen at import, so it runs in another process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import weald

PROBES = """
import json, sys
import numpy as np
from weald.runtime import simd
from weald.runtime.jit import inner, kernel
from weald.runtime.pointers import pointers

@inner
def read(values, at):
    return (values + 3)[at - 3]

@kernel
def touch(array, kind, at, places):
    values = pointers(array)
    if kind == "read":
        values[0] = read(values, at)
    elif kind == "write":
        values[at] = 1
    elif kind == "load":
        values[0] = simd.total(simd.load(values + at))
    elif kind == "store":
        simd.store(values + at, simd.splat(1, values))
    elif kind == "store_where":
        simd.store_where(values + at, simd.splat(1, values), simd.lane_numbers() < 1)
    elif kind == "gather":
        places[15] = at
        values[0] = simd.total(simd.gather(values, pointers(places), 1))
    else:
        array[at] = 1

def errors(kind):
    for at in range(-2, 42):
        try:
            # There is memory on both sides, so that an unchecked overrun harms nothing.
            touch(np.zeros(200, np.int32)[80:120], kind, at, np.zeros(16, np.uint32))
        except IndexError as error:
            yield at, str(error)

print(json.dumps({kind: list(errors(kind)) for kind in sys.argv[1:]}))
"""

# The places in an array of 40 elements at which each kind of access stays inside it.
ALLOWED = (
    dict.fromkeys(["read", "write", "gather"], range(40))
    | dict.fromkeys(["load", "store", "store_where"], range(25))
    | {"plain array": range(-2, 40)}
)


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """Unchecked and then checked, from one file and one cache, which must keep the two apart."""
    script = tmp_path_factory.mktemp("bounds") / "probes.py"
    script.write_text(PROBES)

    def run(switch, kinds):
        environment = os.environ | {
            "WEALD_CHECK_BOUNDS": switch,
            "PYTHONPATH": str(Path(weald.__file__).parents[1]),
        }
        done = subprocess.run(
            [sys.executable, script, *kinds], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    # A negative place in a gather is a huge one, which only the checked run may try.
    return run("0", set(ALLOWED) - {"gather"}), run("1", ALLOWED)


@pytest.mark.parametrize("kind", ALLOWED)
def test_exactly_the_accesses_outside_an_array_are_caught(errors, kind):
    assert [at for at, _ in errors[1][kind]] == [at for at in range(-2, 42) if at not in ALLOWED[kind]]


def test_the_error_names_the_function(errors):
    assert errors[1]["read"][0][1] == "__main__.read went outside an array"


def test_nothing_is_checked_unless_asked(errors):
    assert not any(errors[0].values())
