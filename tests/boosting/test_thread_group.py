import pytest

from weald.boosting.kernels.thread_group import ThreadGroup, barrier, new_flags, run_in_threads
from weald.runtime.jit import kernel
from weald.runtime.pointers import pointers


@kernel
def wait_for_the_others(group):
    return barrier(pointers(group))


@pytest.mark.parametrize(("failing", "error"), [(0, KeyboardInterrupt), (1, MemoryError)])
def test_a_thread_that_fails_leaves_nobody_waiting(failing, error):
    flags = new_flags(2)

    def work(thread):
        if thread == failing:
            raise error
        wait_for_the_others(ThreadGroup(thread, 2, flags))

    with pytest.raises(error):
        run_in_threads(work, 2, flags, brief=True)
    assert not wait_for_the_others(ThreadGroup(0, 2, flags))
