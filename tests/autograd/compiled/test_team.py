"""The kernel's parallel loop runs each part once, with helpers or without."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

from autograd.compiled.run import team


@team.shared
def count(part, parts, counts, board, wait):
    while wait and part == 0 and team.read(team.offset(board, team._ROW)) == team._POSTED:
        pass  # until the helper has taken its part
    start, end = team.share_of(part, parts, len(counts), 4)
    for k in range(start, end):
        counts[k] += 1


@numba.njit(nogil=True)
def run(board, parts, counts, rounds, wait):
    for _ in range(rounds):
        count(team.pointer(board), parts, (counts, team.pointer(board), wait))


@pytest.mark.parametrize("size", [0, 1, 9, 100])
@pytest.mark.parametrize("helpers", [[], [2], [1, 2, 3]])
def test_each_item_is_visited_once_a_round(helpers, size):
    board, counts = team.new_board(4), np.zeros(size, int)
    with ThreadPoolExecutor(3) as pool:
        for k in helpers:
            pool.submit(team.serve, board, k, 100_000)
        run(board, 4, counts, 20_000, False)
    assert counts.tolist() == [20_000] * size


def test_a_helper_takes_its_part_and_the_main_thread_waits_for_it():
    board, counts = team.new_board(2), np.zeros(100_000, int)
    with ThreadPoolExecutor(1) as pool:
        main = pool.submit(lambda: (run(board, 2, counts, 20, True), counts.copy())[1])
        while not main.done():
            team.serve(board, 1, 100_000)
    assert (main.result() == 20).all()
