"""The damped Newton iteration w <- w + alpha (target(w) - w), and the rules that choose alpha.

It knows nothing of games: a residual gives it an objective f and the target of a full step.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from ssbrl.aliases import Floats

# The constants of Pérolat et al. (2016): c1, c2, eta and the least alpha.
SUFFICIENT_DECREASE = 1e-4
TOO_SHORT = 0.9
PAPER_FACTOR = 0.9
PAPER_LEAST_SIZE = 1e-10

# A step shorter than 2^-10 has met a kink of f. It would only flip the policy to and fro.
HALVINGS = 10
LONGEST_CYCLE = 100
# A softened run ends by itself, but may need an iteration for each step to a distant reward.
MOST_ITERATIONS = 10_000

# Shares: of the weights' norm, of f, and of f at zero weights.
SAME_WEIGHTS = 1e-9
FLAT_SLOPE = 1e-12
ROUNDING = 1e-20


class Proposal(NamedTuple):
    """The end of a full step, the slope of f towards it, and the rank of the system solved.

    detours: points beyond the target to try, in order, when the line search fails.
    """

    target: Floats
    slope: float
    rank: int
    detours: Iterable[Floats] = ()


class Residual(Protocol):
    def objective(self, weights: Floats) -> Floats:
        """Return f, [m], for m weight vectors, [m, d]."""

    def propose(self, weights: Floats) -> Proposal:
        """Return the full Newton step from weights [d]."""


class Trial(NamedTuple):
    size: float
    weights: Floats
    objective: float


class Line:
    """The objective along one Newton direction."""

    def __init__(self, residual: Residual, start: Trial, proposal: Proposal) -> None:
        self._residual, self._start, self._proposal = residual, start, proposal

    def trials(self, sizes: Iterable[float]) -> Iterator[Trial]:
        """Yield steps of these sizes. Growing batches of them share one pass over the data."""
        remaining, count = iter(sizes), 1
        while batch := list(islice(remaining, count)):
            shares = np.array(batch)[:, None]
            points = (1 - shares) * self._start.weights + shares * self._proposal.target
            yield from map(Trial, batch, points, self._residual.objective(points).tolist())
            count = min(3 * count, 8)

    def falls(self, trial: Trial, share: float) -> bool:
        """Say whether f falls by more than a share of what its slope promises."""
        promised = trial.size * min(self._proposal.slope, 0.0)
        return trial.objective < self._start.objective + share * promised

    def first_descent(self, sizes: Iterable[float]) -> Trial | None:
        return next((t for t in self.trials(sizes) if self.falls(t, SUFFICIENT_DECREASE)), None)


def backtracking(line: Line, last_size: float) -> Trial | None:
    """Armijo's rule: the first of 1, 1/2, 1/4, ... that lowers f enough."""
    return line.first_descent(0.5**k for k in range(HALVINGS + 1))


def goldstein(line: Line, last_size: float) -> Trial | None:
    """Algorithm 3: shrink the last size until f falls enough, then grow it while too short."""
    best = line.first_descent(_geometric(last_size, PAPER_FACTOR))
    if best is None:
        return None
    longer = line.trials(_geometric(best.size / PAPER_FACTOR, 1 / PAPER_FACTOR))
    while best.size < 1 and line.falls(best, TOO_SHORT):
        if not line.falls(trial := next(longer), SUFFICIENT_DECREASE):
            break
        best = trial
    return best


LINE_SEARCHES = {"backtracking": backtracking, "paper": goldstein}


@dataclass
class Newton:
    """One run of the iteration. Without a `line_search`, every step is taken in full.

    status: "running", "converged", "stalled" (no step lowers f) or "cycled" (full steps came back
    to earlier weights). `sketches` holds a few projections of each iterate, to notice the last.
    """

    weights: Floats
    line_search: str | None
    status: str = "running"
    objective: float | None = None
    last_size: float = 1.0
    sketches: list[list[float]] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        """A cycle does not finish a run: its iterates differ, and the caller may want each."""
        return self.status in ("converged", "stalled")

    def restart(self) -> None:
        """Forget what was true of the last residual only, and keep the weights."""
        self.last_size = 1.0 if self.is_finished else self.last_size
        self.status, self.objective = "running", None

    def step(self, residual: Residual) -> tuple[float, int]:
        """Make one iteration. Return its step size, which is 0 if none was taken, and its rank."""
        if self.objective is None:
            self.objective = _full_step(residual, self.weights).objective
        proposal = residual.propose(self.weights)
        start = Trial(0.0, self.weights, self.objective)
        has_arrived = _are_close(self.weights, proposal.target)
        if self.line_search is None:
            trial = _full_step(residual, proposal.target)
            status = "converged" if has_arrived else self._status_at(trial.weights)
        elif has_arrived or -proposal.slope <= FLAT_SLOPE * start.objective:
            trial, status = start, "converged"
        else:
            found = LINE_SEARCHES[self.line_search](Line(residual, start, proposal), self.last_size)
            trial, status = (found, "running") if found else _recover(residual, start, proposal)
        self.weights, self.objective, self.status = trial.weights, trial.objective, status
        self.last_size = trial.size or self.last_size
        return trial.size, proposal.rank

    def _status_at(self, weights: Floats) -> str:
        """Say whether a full step has led to weights seen before those that it left."""
        sketch = _sketch(weights)
        has_cycled = any(_are_close(np.array(seen), sketch) for seen in self.sketches)
        self.sketches = [*self.sketches, _sketch(self.weights).tolist()][-LONGEST_CYCLE:]
        return "cycled" if has_cycled else "running"


def _recover(residual: Residual, start: Trial, proposal: Proposal) -> tuple[Trial, str]:
    """Return where to go after a failed search, and the status that leaves the run in."""
    if start.objective <= ROUNDING * _full_step(residual, np.zeros_like(start.weights)).objective:
        return start, "converged"
    for point in proposal.detours:
        if (trial := _full_step(residual, point)).objective < start.objective / 2:
            return trial, "running"
    if not start.weights.any():
        # Zero lies on every kink of f at once, so failure there says nothing about the direction.
        return _full_step(residual, proposal.target), "running"
    return start, "stalled"


def _full_step(residual: Residual, target: Floats) -> Trial:
    return Trial(1.0, target, float(residual.objective(target[None])[0]))


def _geometric(size: float, factor: float) -> Iterator[float]:
    """Yield size, size * factor, ..., each at most 1, until they are too short to matter."""
    while size >= PAPER_LEAST_SIZE:
        yield min(size, 1.0)
        size *= factor


def _are_close(first: Floats, second: Floats) -> bool:
    return bool(np.linalg.norm(first - second) <= SAME_WEIGHTS * np.linalg.norm(second))


def _sketch(weights: Floats) -> Floats:
    """Return three numbers that unequal weights are most unlikely to share."""
    angles = np.arange(len(weights))
    return np.array([np.linalg.norm(weights), weights @ np.cos(angles), weights @ np.sin(angles)])
