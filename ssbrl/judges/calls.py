"""Keeping several calls to a slow service open at once."""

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
    """The questions that were put from threads, and have not been answered."""

    def __init__(self) -> None:
        self._futures: dict[Future[None], Question] = {}

    def open(self) -> list[Question]:
        """Return the questions that await an answer."""
        return [question for future, question in self._futures.items() if not future.done()]

    def run(
        self, choose: Callable[[], Question | None], put: Callable[[Question], None], workers: int
    ) -> None:
        """Put each chosen question, `workers` at a time, until none is left or open.

        An exception or Ctrl-C starts no more, and passes on once the open calls have returned.
        """
        # Only a second Ctrl-C leaves any open.
        self._futures = {each: self._futures[each] for each in self._futures if not each.done()}
        with ThreadPoolExecutor(workers) as pool:
            while True:
                if len(self._futures) < workers and (question := choose()) is not None:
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
    import asyncio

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
def _loop_of(process: int) -> Any:
    """Return a loop in a thread of its own, since a notebook's is busy running the caller.

    It lasts, because a client's connections belong to the loop that first used them.
    """
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
