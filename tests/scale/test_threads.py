import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from jaxcount.batch.chunks import plan_chunks
from jaxcount.batch.runner import gather, run_chunks
from jaxcount.batch.threads import on_threads, single_blas_thread
from jaxcount.data import prepare

CHUNKS = [np.array([i]) for i in range(40)]
PATIENCE = 30  # seconds before a test that would hang fails


@pytest.mark.parametrize("seed", range(4))
def test_a_plan_holds_each_dataset_once_and_results_come_in_input_order(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(3, 1.5, 300).astype(int) + 1
    group = np.repeat(np.arange(300), sizes)
    counts = rng.poisson(3, len(group))
    problem = prepare(counts=counts, by=group, many=True)
    chunks = plan_chunks(problem)
    assert sorted(np.concatenate(chunks)) == list(range(300))
    assert all(sizes[chunk].max() <= 1.5 * sizes[chunk].min() + 16 for chunk in chunks)

    def totals(datasets):
        return problem.observations(datasets).counts.sum(axis=1)

    np.testing.assert_array_equal(gather(totals, problem), np.bincount(group, counts))
    assert [list(each) for each, _ in run_chunks(totals, problem)] == list(map(list, chunks))


def test_a_slow_chunk_does_not_hold_up_the_others():
    last_is_done = threading.Event()

    def work(chunk):
        if chunk is CHUNKS[-1]:
            last_is_done.set()
        return last_is_done.wait(PATIENCE) if chunk is CHUNKS[0] else True

    assert [result for _, result in on_threads(work, CHUNKS, 2, False)] == [True] * len(CHUNKS)


def test_ctrl_c_stops_the_chunks_that_are_running_and_starts_no_more():
    started, both, stopped, give_up = [], threading.Barrier(2), threading.Semaphore(0), []

    def endless(chunk):
        started.append(chunk)
        try:
            if both.wait(PATIENCE) == 0:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while not give_up:
                threading.Event().wait(0.01)
        finally:
            stopped.release()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(on_threads(endless, CHUNKS, 2, False))
        assert stopped.acquire(timeout=PATIENCE) and stopped.acquire(timeout=PATIENCE)
    finally:
        give_up.append(True)
        signal.signal(signal.SIGINT, previous)
    assert len(started) == 2


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_the_blas_limit_is_restored_after_callers_that_overlap_and_after_an_error():
    first_in, second_in = threading.Event(), threading.Event()

    def first():
        with single_blas_thread():
            first_in.set()
            second_in.wait(PATIENCE)

    before = blas_threads()
    if max(before, default=1) == 1:
        pytest.skip("BLAS has one thread here already")
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(first)
        first_in.wait(PATIENCE)
        with single_blas_thread():
            second_in.set()
            other.result()
        assert blas_threads() == before
    with single_blas_thread():
        assert 1 in blas_threads()
    with pytest.raises(ZeroDivisionError):
        list(on_threads(lambda chunk: 1 / 0, CHUNKS, 2, False))
    assert blas_threads() == before
