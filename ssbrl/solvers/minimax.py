"""Iterations towards the value of a Markov game. Each yields its backups until it is stuck."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.errors import ConvergenceError
from ssbrl.models import MarkovGame
from ssbrl.solvers.bellman import Backup, Bellman
from ssbrl.solvers.strategy_iteration import LATER_SWEEPS, from_discounted, strategy_iteration
from ssbrl.solvers.sweeps import swept
from ssbrl.solvers.turns import proven_by_tolls

Method: TypeAlias = Callable[[Bellman], Iterator[Backup]]

ARMIJO = 1e-4
EVALUATION_ACCURACY = 0.1
FINEST_ACCURACY = 1e-5
RELAXATIONS = 24
SWEEPS = 3
FEWEST_SWEPT_STEPS = 3
# With more rows to a state, a sweep costs as much as many products with a chain do.
MOST_SWEPT_ROWS = 32
PATIENCE, EXACT_PATIENCE = 12, 60
CHEAP_STEPS = 100
FIRST_SWEEPS = 200
BRACKET_PATIENCE = 30
NEAR_ITERATIONS = 1_000


class Optimum(NamedTuple):
    """A game's solution. `error` bounds that of the values, and what either strategy loses."""

    values: Floats  # [S]
    row: Floats  # [S, A]
    column: Floats  # [S, B]
    error: float
    drift: float  # how far the values could move with the last digit of the probabilities
    scale: float  # of the rewards that are paid
    iterations: int
    gave_up: bool  # whether anything but rounding kept the error from shrinking
    is_soonest: bool = False  # whether its strategies are known to waste no steps

    @property
    def gap(self) -> float:
        return self.error + self.drift

    def is_rounded_within(self, share: float) -> bool:
        """Say whether only rounding is left, and it is at most this share of the values."""
        size = max(self.scale, np.abs(self.values).max(where=np.isfinite(self.values), initial=0))
        return self.error <= (1e-9 if self.gave_up else share) * size


def safeguarded_newton(bellman: Bellman, guess: Floats | None = None) -> Iterator[Backup]:
    """Take inexact Newton steps while they help, and surer steps when they do not.

    Whenever the gap has not halved within PATIENCE steps, a method that must converge runs from the
    best point until it has. So the gap keeps halving, or it stops for `optimum` to finish.
    """
    # Against one opponent action Newton's method is policy iteration, and needs no damping.
    sizes = (1.0, 0.5, 0.25) if bellman.game.n_opponent_actions > 1 else ()
    values = np.zeros(bellman.game.n_states) if guess is None else guess
    if bellman.game.discount == 1:
        values = swept(bellman.game, values, LATER_SWEEPS)
    best = backup = bellman(values)
    yield backup
    accuracy, has_swept = EVALUATION_ACCURACY, False
    while True:
        goal = best.gap / 2
        # Policy iteration gains at every exact step, even while its gap stands still.
        is_exact = bellman.solver.is_narrow and not sizes
        for _ in range(EXACT_PATIENCE if is_exact else PATIENCE):
            before = backup
            needed = min(max(accuracy, bellman.aim / (3 * before.gap or 1)), EVALUATION_ACCURACY)
            step = bellman.rough_step(before, needed)
            if _wants_sweeps(bellman) and not has_swept:
                # Where play settles somewhere, the gap stays wide until that news has spread.
                least = 2 * PATIENCE if _can_settle(bellman.game) else FEWEST_SWEPT_STEPS
                steps, has_swept = _swept_steps(bellman, best, least), True
            else:
                backup = _damped(bellman, before, step, sizes, best.gap)
                steps = iter([backup])
                if has_swept and not sizes:  # Sweeps carry a step's gain on to other states.
                    steps = chain(steps, _swept_steps(bellman, backup, FEWEST_SWEPT_STEPS))
            for backup in steps:
                best = min(best, backup, key=lambda each: each.gap)
                yield backup
            # As the strategies settle, a step gains more, and the next deserves more accuracy.
            accuracy = max((backup.gap / (before.gap or 1)) ** 2, FINEST_ACCURACY)
            if best.gap <= goal:
                break
        else:
            for backup in _sure_steps(bellman, best):
                yield backup
                if backup.gap <= goal:
                    break
            else:
                return
            best = backup


def shapley(bellman: Bellman) -> Iterator[Backup]:
    """v <- T v (Shapley, 1953), with the textbook bound on max |T v - v|."""
    values = np.zeros(bellman.game.n_states)
    while True:
        backup = bellman(values)
        yield backup._replace(shift=0.0, gap=backup.gap + 2 * abs(backup.shift))
        values = values + backup.residual
        if (values == backup.values).all():
            return


def hoffman_karp(bellman: Bellman) -> Iterator[Backup]:
    """v <- what the greedy policy earns against its best response (Hoffman and Karp, 1966)."""
    return _until_repeated(bellman, lambda backup: _secured(bellman, backup))


def pollatschek_avi_itzhak(bellman: Bellman) -> Iterator[Backup]:
    """v <- the value of both greedy policies (Pollatschek and Avi-Itzhak, 1969). It can cycle."""
    return _until_repeated(bellman, lambda at: bellman(at.values + bellman.newton_step(at)))


def filar_tolwinski(bellman: Bellman) -> Iterator[Backup]:
    """The same step, damped by Armijo's rule (Filar and Tolwinski, 1991). It can stall."""

    def improve(backup: Backup) -> Backup:
        step, before = bellman.newton_step(backup), _energy(backup.residual)
        for size in 0.5 ** np.arange(34):
            trial = bellman(backup.values + size * step)
            if _energy(trial.residual) <= (1 - 2 * ARMIJO * size) * before:
                return trial
        return backup

    return _until_repeated(bellman, improve)


def optimum(
    game: MarkovGame,
    *,
    method: Method = safeguarded_newton,
    tol: float = 1e-12,
    enough: float = 1e-9,
    most: int = 1_000_000,
) -> Optimum:
    """Return the best solution that a method finds, and strategy iteration after it if need be.

    tol: the gap to aim for, relative to the rewards.
    enough: the gap to settle for, where rounding stops the method short of that.
    most: a cap on the iterations.

    An MDP's values may be infinite. A game's must not be.
    """
    bellman, is_default = Bellman(game), method is safeguarded_newton
    if is_default and game.to_move is not None and (solved := proven_by_tolls(game)):
        scale, fine_scale = bellman.scales(solved.row, solved.column)
        if solved.error <= max(tol, enough) * fine_scale:
            return Optimum(*solved, 0.0, scale, 1, False, is_soonest=True)
    if game.discount == 1 and ((is_default and game.is_turn_based) or bellman.future == np.inf):
        guess = np.zeros(game.n_states)
        if game.n_opponent_actions > 1:
            guess = swept(game, guess, FIRST_SWEEPS)
        found = _bracketed(bellman, guess, tol, 0, most)
        if found.gave_up and not game.is_turn_based:
            found = _vanishing_discount(bellman, found, max(tol, enough), most)
        return found
    best, iterations = iterate(bellman, method, tol, most)
    scale, fine_scale = bellman.scales(best.row, best.column)
    reward = scale if scale == bellman.largest_reward else bellman.contested_reward(best)
    values, rounding = best.estimate, bellman.rounding(best, reward)
    gave_up = iterations >= most or not (is_default or best.gap <= max(rounding, tol * fine_scale))
    proof = (best.gap + rounding, bellman.drift(best), scale)
    found = Optimum(values, best.row, best.column, *proof, iterations, gave_up)
    goal = max(tol, enough) * fine_scale
    # Where the values are one large constant and a little more, nothing does better than this.
    is_level = np.ptp(values) <= 1e3 * fine_scale and found.error <= 1e-9 * np.abs(values).min()
    if gave_up or found.gap <= goal or (is_level and found.drift > goal):
        return found
    try:
        refined = _bracketed(bellman, values, tol, iterations, most)
    except ConvergenceError:
        return found
    better = refined if refined.error <= found.error else found
    return better._replace(iterations=refined.iterations, gave_up=refined.iterations >= most)


def iterate(bellman: Bellman, method: Method, tol: float, most: int) -> tuple[Backup, int]:
    """Run a method to a relative gap of tol, or to rounding. Return its best backup and count."""
    bellman.aim = tol * bellman.largest_reward
    backups = method(bellman)
    best, iterations = next(backups), 1
    with suppress(np.linalg.LinAlgError):  # The discount is all but 1.
        while iterations < most and not _is_finished(bellman, best, tol):
            if (backup := next(backups, None)) is None:
                break
            best, iterations = min(best, backup, key=lambda each: each.gap), iterations + 1
    return best, iterations


def _is_finished(bellman: Bellman, backup: Backup, tol: float) -> bool:
    rounding = bellman.rounding(backup, bellman.largest_reward)
    if backup.gap > max(tol * bellman.largest_reward, rounding):
        return False
    _, scale = bellman.scales(backup.row, backup.column)
    left = tol * scale - rounding - bellman.drift(backup)
    # The bound on rounding is for the worst case, and the usual one is several times smaller.
    return backup.gap <= max(left, bellman.rounding(backup, scale) / 4)


def _bracketed(bellman: Bellman, guess: Floats, tol: float, done: int, most: int) -> Optimum:
    """Return what strategy iteration reaches, unless it takes too long to halve its gap."""
    game, goal, deadline = bellman.game, np.inf, done + BRACKET_PATIENCE
    for iterations, bracket in enumerate(strategy_iteration(game, guess), done + 1):
        is_infinite = ~np.isfinite(bracket.values)
        error = float((bracket.upper[~is_infinite] - bracket.lower[~is_infinite]).max(initial=0))
        if is_infinite.any() and game.n_opponent_actions > 1:
            error = np.inf  # A better strategy may yet avoid the loop.
        scale, fine_scale = bellman.scales(bracket.row, bracket.column)
        if error < goal:
            goal, deadline = error / 2, iterations + BRACKET_PATIENCE
        gave_up = iterations >= min(most, deadline)
        if gave_up or error + bracket.drift <= tol * fine_scale:
            break
    else:
        # Only in a loop of simultaneous moves can anything but rounding stop both players.
        gave_up = game.discount == 1 and not game.is_turn_based and bellman.future == np.inf
    game.refuse_unbounded(is_infinite & (error == np.inf))
    return Optimum(bracket.values, *bracket[:2], error, bracket.drift, scale, iterations, gave_up)


def _vanishing_discount(bellman: Bellman, best: Optimum, tol: float, most: int) -> Optimum:
    """Return the best that discounts ever nearer to 1 give, where there may be no optimum."""
    game, errors, guess = bellman.game, [np.inf, np.inf], None
    for loss in 0.1 ** np.arange(2, 11):
        is_stuck = errors[-1] > errors[-2]
        if is_stuck or best.iterations >= most or best.gap <= tol * best.scale:
            break
        try:
            # From zero, Newton's steps would stall at such a discount.
            method = partial(safeguarded_newton, guess=guess)
            near, _ = iterate(Bellman(game.discounted(1 - loss)), method, 1e-12, NEAR_ITERATIONS)
            guess = near.estimate
            bracket = from_discounted(game, near.row, near.column, guess, loss**0.5)
        except ConvergenceError:
            break
        if not np.isfinite(bracket.values).all():
            break
        errors.append(error := float((bracket.upper - bracket.lower).max()))
        if error + bracket.drift < best.gap:
            # A reward may be paid rarely in one step, and yet surely in the end.
            reached = min(bellman.largest_reward, float(np.abs(bracket.values).max()))
            scale = max(bellman.scales(bracket.row, bracket.column)[0], reached)
            proof = (error, bracket.drift, scale)
            best = Optimum(bracket.values, *bracket[:2], *proof, best.iterations, True)
        best = best._replace(iterations=best.iterations + 1)
    return best


def _wants_sweeps(bellman: Bellman) -> bool:
    """Say whether the steps so far show that the model is slow and wide."""
    solver = bellman.solver
    return solver.is_slow and not solver.is_narrow and bellman.game.shape[1] <= MOST_SWEPT_ROWS


def _swept_steps(bellman: Bellman, backup: Backup, least: int) -> Iterator[Backup]:
    """Yield backups of values that rise from below by sweeps in place, while those do well.

    From below, good news crosses a whole model in one sweep. From above it takes a step at a time.
    """
    lowest, _ = bellman.extremes(backup.residual.min(), 0.0)
    values = backup.values + (1 + bellman.future) * lowest
    gaps: list[float] = []
    while len(gaps) < least or gaps[-1] < gaps[-FEWEST_SWEPT_STEPS] / 2:
        # A sweep of matrix games is dear, and once the gap falls, sweeping the chain is enough.
        if bellman.game.n_opponent_actions == 1 or not gaps or gaps[-1] > max(gaps) / 5:
            values = swept(bellman.game, values, SWEEPS, order=bellman.solver.order)
        yield (backup := bellman(values))
        relaxed = bellman.chain(backup).relaxation(backup.values, RELAXATIONS)
        values = backup.values + relaxed(backup.residual)
        gaps.append(backup.gap)


def _can_settle(game: MarkovGame) -> bool:
    """Say whether play can end, or some state is never left."""
    if game.can_terminate:
        return True
    starts = game.onward.first[: -1 : game.shape[1] * game.shape[2]]
    lowest, highest = (
        each.reduceat(game.onward.targets, starts) for each in (np.minimum, np.maximum)
    )
    return bool(((lowest == highest) & (lowest == np.arange(game.n_states))).any())


def _sure_steps(bellman: Bellman, backup: Backup) -> Iterator[Backup]:
    """Yield Shapley's steps, which are cheap, then in a game Hoffman and Karp's."""
    # In exact arithmetic this many steps would halve the gap several times over.
    for _ in range(min(int(4 * bellman.future) + 10, CHEAP_STEPS)):
        yield (backup := bellman(bellman.centred(backup.values + backup.residual)))
    is_game, earned = bellman.game.n_opponent_actions > 1, -np.inf
    while is_game and (backup := _secured(bellman, backup)).values.sum() > earned:
        earned = backup.values.sum()  # It rises at every step, until rounding stops it.
        yield backup


def _secured(bellman: Bellman, backup: Backup) -> Backup:
    """Return the backup of what the greedy policy earns against its best response."""
    return bellman(-optimum(bellman.game.facing(backup.row, 1)).values)


def _damped(
    bellman: Bellman, backup: Backup, step: Floats, sizes: tuple[float, ...], best_gap: float
) -> Backup:
    """Return the first trial that lowers the gap or the L2 residual; failing that, the last."""
    if not sizes:
        return bellman(backup.values + step)
    before = _energy(bellman.centred(backup.residual))
    for size in sizes:
        trial = bellman(backup.values + size * step)
        after = _energy(bellman.centred(trial.residual))
        if trial.gap < best_gap or after <= (1 - 2 * ARMIJO * size) * before:
            break
    return trial


def _until_repeated(bellman: Bellman, improve: Callable[[Backup], Backup]) -> Iterator[Backup]:
    backup, seen = bellman(np.zeros(bellman.game.n_states)), set()
    while (key := _leading_digits(backup.values)) not in seen:
        seen.add(key)
        yield backup
        backup = improve(backup)


def _leading_digits(values: Floats) -> int:
    _, exponent = np.frexp(np.abs(values).max())
    return hash((exponent, np.ldexp(values, 43 - exponent).round().astype(np.int64).tobytes()))


def _energy(residual: Floats) -> float:
    return float(residual @ residual)
