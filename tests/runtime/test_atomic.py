import os

import pytest

from weald.errors import InputError
from weald.runtime.atomic import replacing


def test_a_finished_write_replaces_the_file_and_keeps_its_permissions(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    path.chmod(0o600)
    mode = path.stat().st_mode
    with replacing(path) as draft:
        draft.write_text("new")
        assert path.read_text() == "old"
    assert (path.read_text(), path.stat().st_mode, os.listdir(tmp_path)) == ("new", mode, ["a.txt"])


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_an_interrupted_write_leaves_only_the_earlier_file(tmp_path, failure):
    path = tmp_path / "a.txt"
    path.write_text("old")

    def write():
        with replacing(path) as draft:
            draft.write_text("half")
            raise failure

    with pytest.raises(failure):
        write()
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["a.txt"])


@pytest.mark.parametrize(("name", "cause"), [("absent/a.txt", "does not exist"), ("", "is a folder")])
def test_a_bad_destination_is_named(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause), replacing(tmp_path / name):
        pass
