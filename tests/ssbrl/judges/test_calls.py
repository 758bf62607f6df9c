"""A judge that is a slow service."""

import asyncio
import signal
import threading
import time
from itertools import count

import numpy as np
import pytest

from ssbrl import Judge, Preference


@pytest.fixture
def path(tmp_path):
    return tmp_path / "verdicts.csv"


@pytest.mark.parametrize("kind", [{"labels": range(6)}, {"features": lambda x: [x]}])
def test_every_worker_has_a_call_open_and_the_budget_is_met_exactly(kind, path):
    together, threads = threading.Barrier(4, timeout=60), []

    def ask(x, y):
        threads.append(threading.get_ident())
        together.wait()
        return x - y

    judge = Judge(ask, **kind, budget=40, path=path, seed=0, workers=2)
    judge.workers = 4
    judge.spend_on_pairs(*np.random.default_rng(0).integers(6, size=(2, 200)))
    assert len(threads) == judge.asked == 40 and len(set(threads)) == 4
    assert Judge(ask, **kind, path=path).margins([5], [0]) > 0.3


@pytest.mark.parametrize("workers", [1, 4])
def test_an_async_function_is_awaited_in_one_loop_while_the_callers_runs(workers):
    loops = []

    async def ask(x, y):
        loops.append(asyncio.get_running_loop())
        await asyncio.sleep(0.001)
        return x - y

    async def notebook_cell():
        judge = Judge(ask, labels=range(4), budget=30, seed=0, workers=workers)
        judge.spend_on_pairs([0], [1], share=0.2)
        return judge.maximal_lottery()

    assert asyncio.run(notebook_cell()).argmax() == 3
    assert len(loops) == 30 and len(set(loops)) == 1


@pytest.mark.parametrize("stop", ["error", "Ctrl-C", "Ctrl-C in a coroutine"])
def test_the_calls_that_are_open_at_a_stop_are_kept(stop, path):
    calls, answered = count(1), []

    def ask(x, y):
        if next(calls) == 10:
            if stop != "Ctrl-C":
                raise ConnectionError if stop == "error" else KeyboardInterrupt
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.02)
        answered.append((x, y))
        return x - y

    async def slow(x, y):
        return ask(x, y)

    service = slow if "coroutine" in stop else ask
    judge = Judge(service, labels=range(5), budget=40, path=path, workers=4)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(ConnectionError if stop == "error" else KeyboardInterrupt):
        judge.maximal_lottery()
    signal.signal(signal.SIGINT, handler)
    assert 9 <= len(answered) == Judge(ask, labels=range(5), path=path).asked < 30
    judge.maximal_lottery()
    assert len(answered) == judge.asked == 40


def test_no_answer_costs_a_call_and_is_no_tie(path):
    calls = count()

    def ask(x, y):
        return x > y if next(calls) % 2 else None

    judge = Judge(ask, labels="ab", budget=40, path=path, seed=0)
    judge.maximal_lottery()
    assert next(calls) == judge.asked == 40 and judge("b", "a") > 0.9
    assert Preference.read(path, margin="count").matrix[1, 0] == 20
    assert Preference.read(path).matrix[1, 0] == 1
    reopened, restored = (Judge(pytest.fail, labels="ab", path=each) for each in (path, None))
    restored.set_state(judge.get_state())
    for other in (reopened, restored):
        assert other.asked == 40 and other.preference == judge.preference


def test_a_function_that_never_answers_is_refused():
    judge = Judge(lambda x, y: None, features=abs, budget=5)
    with pytest.raises(ValueError, match=r"None.*in all 5 calls"):
        judge.spend_on_pairs(range(9), range(1, 10))
    with pytest.raises(ValueError, match=r"None.*in all 30 calls"):
        Judge(lambda x, y: None, labels="abc", budget=30).maximal_lottery()
