"""Keeping several calls to a slow service open at once."""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, Generic, TypeVar

Question = TypeVar("Question")

_starting = threading.Lock()


class Calls(Generic[Question]):
    """Puts questions, at most `workers` at a time.

    in_place: whether to put them from the caller's own thread, one by one.
    """

    def __init__(self, workers: int, *, in_place: bool) -> None:
        self._workers, self._in_place = workers, in_place
        self._futures: dict[Future[None], Question] = {}

    def open(self) -> list[Question]:
        """Return the questions that await an answer."""
        return [question for future, question in self._futures.items() if not future.done()]

    def run(self, choose: Callable[[], Question | None], put: Callable[[Question], None]) -> None:
        """Put each chosen question, until there is none to choose and none is open.

        An exception or Ctrl-C starts no more, and passes on once the open calls have returned.
        """
        if self._in_place:
            while (question := choose()) is not None:
                put(question)
            return
        # Only a second Ctrl-C leaves any open.
        self._futures = {each: self._futures[each] for each in self._futures if not each.done()}
        with ThreadPoolExecutor(self._workers) as pool:
            while True:
                if len(self._futures) < self._workers and (question := choose()) is not None:
                    self._futures[pool.submit(put, question)] = question
                elif self._futures:
                    wait(self._futures, return_when=FIRST_COMPLETED)
                else:
                    return
                for future in [each for each in self._futures if each.done()]:
                    del self._futures[future]
                    future.result()


def awaited(answer: Any) -> Any:
    """Return an answer, after waiting for it if it comes from an async function."""
    if not inspect.isawaitable(answer):
        return answer
    with _starting:
        loop = _loop_of(os.getpid())
    result, error = asyncio.run_coroutine_threadsafe(_caught(answer), loop).result()
    if error is not None:
        raise error
    return result


async def _caught(answer: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await answer, None
    except BaseException as error:  # A KeyboardInterrupt would stop the loop, with calls open.
        return None, error


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """Return a loop in a thread of its own, since a notebook's is busy running the caller.

    It lasts, because a client's connections belong to the loop that first used them.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
