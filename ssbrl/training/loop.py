"""`train`: the one loop, which owns the budget, seeds, progress, evaluation and checkpoints."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ssbrl import checks
from ssbrl.interaction.copies import reserved
from ssbrl.interaction.signature import Source
from ssbrl.io.archive import PathLike
from ssbrl.training.agent import Agent
from ssbrl.training.checkpoint import Checkpoint
from ssbrl.training.history import History, headline
from ssbrl.training.progress import progress_bar
from ssbrl.training.rounds import RoundsRun
from ssbrl.training.run import Plan, Row, Run

Callback: TypeAlias = Callable[[Any, Row], object]

# Chunks grow until they take about this long, which keeps the bar moving and Ctrl-C prompt.
CHUNK_SECONDS = 0.1


def train(
    agent: Agent,
    source: Source,
    *,
    steps: int | None = None,
    iterations: int | None = None,
    rounds: int = 1,
    seed: int | None = None,
    compiled: bool | None = None,
    progress: bool | None = None,
    eval_every: int | None = None,
    callbacks: Iterable[Callback] | Callback = (),
    checkpoint: PathLike | None = None,
    checkpoint_every: int | None = None,
) -> History:
    """Train an agent in place, from wherever it has got to, and return the history.

    agent: an OnlineAgent or a BatchAgent, ours or yours.
    source: an env or vector env; for a batch agent also Transitions or a model.
    steps: how many real transitions to play. A batch agent collects them first.
    iterations: a batch agent's cap. By default ours run until they settle, and yours for 30.
    rounds: a batch agent collects its steps in this many. Each plays what it has learnt so far, in
        both seats and with exploration, and fits the whole log. Rows and checkpoints count them.
    seed: reseeds the env and the agent. It never clears what was learnt.
    compiled: whether to sample the env's model in compiled code; by default, wherever it can.
    progress: whether to show a bar; by default, only on a terminal.
    eval_every: the steps or iterations between rows; by default 1/50 of the steps, or 1 iteration.
        A table of over a million entries is measured less often.
    callbacks: each is called as callback(agent, row), may add columns, and returns True to stop.
    checkpoint: a file to keep the run in. If it exists the run resumes, and the budget is a total.
    checkpoint_every: the steps or iterations between checkpoints; by default, 10 seconds.

    Ctrl-C ends the run early, with a usable agent and history.status == "interrupted".

    >>> env = gym.make("ssbrl/GardnerDice-v0")
    >>> history = ssbrl.train(ssbrl.ModelBasedSSB(env), env, steps=20_000, seed=0)
    >>> history.status, history[-1]["exploitability"] < 0.05
    ('finished', True)
    """
    if not isinstance(agent, Agent):
        raise ValueError(f"train takes an ssbrl agent first, but got a {type(agent).__name__}.")
    steps, iterations = _optional_count("steps", steps), _optional_count("iterations", iterations)
    eval_every = _optional_count("eval_every", eval_every)
    checkpoint_every = _optional_count("checkpoint_every", checkpoint_every)
    rounds = checks.whole_number("rounds", rounds)
    seed = checks.optional_seed(seed)
    checks.one_of("compiled", compiled, (None, True, False))
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    if checkpoint is None and checkpoint_every is not None:
        raise ValueError("checkpoint_every needs a file to write to: pass checkpoint= too.")

    store, resumed = None, None
    if checkpoint is not None:
        store = Checkpoint(checkpoint, checkpoint_every, agent, source, seed)
        resumed = store.restore_agent()
    if resumed is None and seed is not None:
        agent.reseed(seed)
    plan = Plan(steps, iterations, store.seed if store else seed, compiled, bool(store), resumed)
    run = agent.start_run(source, plan) if rounds == 1 else RoundsRun(agent, source, plan, rounds)
    # Rounds keep no episode open, so a callback may play in their env.
    with closing(run), reserved(source) if rounds == 1 else nullcontext():
        agent.checkpoint_paths.append(store.path.resolve() if store else None)
        history = History(run.unit, compiled=run.compiled)
        if store:
            store.restore_run(run, history)
        every = eval_every or -(-run.budget // run.evaluations)
        is_open_ended = run.unit == "iterations" and iterations is None
        total = 0 if is_open_ended else run.budget  # A bar with a total of 0 only counts.
        _Loop(run, history, every, callbacks, store).run_to_end(progress, total)
    return replace(history, _measured_on=run.model)


@dataclass
class _Loop:
    run: Run
    history: History
    eval_every: int
    callbacks: list[Callback]
    checkpoint: Checkpoint | None
    chunk: int = 1

    def run_to_end(self, progress: bool | None, total: int) -> None:
        run, history = self.run, self.history
        try:
            with (
                _deferred_interrupt() as interrupt,
                progress_bar(progress, run.unit, total=total, done=run.done) as bar,
            ):
                while history.status == "running":
                    self._take_chunk(interrupt)
                    bar.update(run.done - bar.n)
                    if history.rows and not bar.disable:
                        name = headline(list(history.rows[-1]))
                        bar.set_postfix({name: history.rows[-1][name]}, refresh=False)
        except KeyboardInterrupt:
            # Cut in mid-chunk: the agent is usable, but this is no point to resume from.
            history.status = "interrupted"
            run.agent.forget_policies()
        if history.status not in ("interrupted", "stopped"):
            run.finish()
        # A Ctrl-C in the last chunk leaves the run whole, but whoever called must still stop.
        if history.status == "interrupted" or interrupt.is_set():
            history.status = "interrupted"
            print(
                f"Interrupted after {run.done:,} {run.unit}; the agent is usable.", file=sys.stderr
            )

    def _take_chunk(self, interrupt: threading.Event) -> None:
        run, history = self.run, self.history
        periods = (self.eval_every, self.checkpoint.every if self.checkpoint else None)
        pauses = [(run.done // every + 1) * every for every in periods if every]
        until = min(run.done + self.chunk, run.budget, *pauses)
        size, began = until - run.done, time.monotonic()
        run.advance(until)
        run.agent.forget_policies()
        seconds = max(time.monotonic() - began, 1e-9)
        self.chunk = max(1, min(8 * self.chunk, int(size * CHUNK_SECONDS / seconds)))

        if run.verdict or run.done >= run.budget:
            history.status = run.verdict or run.ending()
        if history.status != "running" or run.done % self.eval_every == 0:
            self._evaluate()
        if history.status == "running" and interrupt.is_set():
            history.status = "interrupted"
        if self.checkpoint:
            self.checkpoint.write_if_due(run, history)

    def _evaluate(self) -> None:
        unit, rows = self.run.unit, self.history.rows
        row = {unit: self.run.done, **self.run.measure()}
        if rows and rows[-1][unit] == row[unit]:  # The run found that it had nothing left to do.
            rows[-1] |= row
            return
        rows.append(row)
        stops = [callback(self.run.agent, row) for callback in self.callbacks]
        is_asked = any(stop is True or stop is np.True_ for stop in stops)
        if is_asked and self.history.status == "running":
            self.history.status = "stopped"


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Hold the first Ctrl-C until a chunk is whole. A second one takes effect at once."""
    asked = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield asked  # The signal is somebody else's to handle.
        return

    def defer(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, defer)
    try:
        yield asked
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _optional_count(name: str, value: int | None) -> int | None:
    return None if value is None else checks.whole_number(name, value)
