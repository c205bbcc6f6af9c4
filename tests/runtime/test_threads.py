import io
import sys

import pytest

from weald.runtime import progress
from weald.runtime.threads import thread_count, thread_map


@pytest.mark.parametrize("brief", [True, False])
def test_results_come_in_the_order_of_the_items(brief):
    assert thread_map(lambda n: n * n, range(200), 4, brief=brief) == [n * n for n in range(200)]


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        thread_map(lambda n: 1 / (n - 30), range(60), 3, brief=False)


def test_n_jobs_counts_as_in_scikit_learn():
    assert (thread_count(3), thread_count(-1), thread_count(-10_000)) == (3, thread_count(None), 1)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_in_a_terminal_and_never_in_a_log(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.Progress("Growing trees", 4) as bar:
        bar.advance(2)
    assert "2/4" in stream.getvalue() if is_terminal else not stream.getvalue()
