import pytest

from weald.boost.team import Team, meet, new_flags, work_together
from weald.runtime.jit import kernel
from weald.runtime.pointers import pointers


@kernel
def wait_for_the_others(team):
    return meet(pointers(team))


@pytest.mark.parametrize(("leaver", "error"), [(0, KeyboardInterrupt), (1, MemoryError)])
def test_a_member_that_fails_leaves_nobody_waiting(leaver, error):
    flags = new_flags(2)

    def work(member):
        if member == leaver:
            raise error
        wait_for_the_others(Team(member, 2, flags))

    with pytest.raises(error):
        work_together(work, 2, flags, brief=True)
    assert not wait_for_the_others(Team(0, 2, flags))
