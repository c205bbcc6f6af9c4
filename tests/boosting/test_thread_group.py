import pytest

from weald.boosting.kernels.thread_group import ThreadGroup, barrier, new_flags, work_together
from weald.runtime.jit import kernel
from weald.runtime.pointers import pointers


@kernel
def wait_for_the_others(group):
    return barrier(pointers(group))


@pytest.mark.parametrize(("leaver", "error"), [(0, KeyboardInterrupt), (1, MemoryError)])
def test_a_member_that_fails_leaves_nobody_waiting(leaver, error):
    flags = new_flags(2)

    def work(member):
        if member == leaver:
            raise error
        wait_for_the_others(ThreadGroup(member, 2, flags))

    with pytest.raises(error):
        work_together(work, 2, flags, brief=True)
    assert not wait_for_the_others(ThreadGroup(0, 2, flags))
