import pytest
from hypothesis import given
from hypothesis import strategies as st

from modulon.device import memory


@given(st.integers(0, 500), st.integers(0, 40), st.integers(1, 200))
def test_runs_cover_the_items_and_fit_the_budget(count, item_bytes, budget):
    runs = [range(count)[run] for run in memory.cut(count, item_bytes, budget)]
    assert [item for run in runs for item in run] == list(range(count))
    assert all(len(run) == 1 or len(run) * item_bytes <= budget for run in runs)


def test_a_run_that_finds_no_memory_is_halved_down_to_one_item():
    def work(run):
        if run.stop - run.start > room:
            raise MemoryError
        return list(range(run.start, run.stop))

    room = 2
    assert list(memory.halving([slice(0, 5), slice(5, 7)], work)) == [[0, 1], [2], [3, 4], [5, 6]]
    room = 0
    with pytest.raises(MemoryError):
        list(memory.halving([slice(0, 5)], work))
