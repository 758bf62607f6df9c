"""Iterations towards the value of a Markov game. Each yields its backups until it is stuck."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.models import MarkovGame
from ssbrl.solvers.bellman import Backup, Bellman

Method: TypeAlias = Callable[[Bellman], Iterator[Backup]]

ARMIJO = 1e-4
EVALUATION_ACCURACY = 0.1
PATIENCE = 12
CHEAP_STEPS = 100


def safeguarded_newton(bellman: Bellman) -> Iterator[Backup]:
    """Take inexact Newton steps while they help, and surer steps when they do not.

    Whenever the gap has not halved within PATIENCE steps, a method that must converge runs from the
    best point until it has. So the gap keeps halving, whatever Newton's method does.
    """
    # Against one opponent action Newton's method is policy iteration, and needs no damping.
    step_sizes = (1.0, 0.5, 0.25) if bellman.game.n_opponent_actions > 1 else ()
    best = backup = bellman(np.zeros(bellman.game.n_states))
    yield backup
    while True:
        goal = best.gap / 2
        for _ in range(PATIENCE):
            residual = bellman.centred(backup.residual)
            step = bellman.centred(
                bellman.newton_step(backup, residual, accuracy=EVALUATION_ACCURACY)
            )
            backup = _damped(bellman, backup, step, step_sizes, best.gap)
            best = min(best, backup, key=lambda each: each.gap)
            yield backup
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
    return _until_repeated(
        bellman, lambda at: bellman(at.values + bellman.newton_step(at, at.residual))
    )


def filar_tolwinski(bellman: Bellman) -> Iterator[Backup]:
    """The same step, damped by Armijo's rule (Filar and Tolwinski, 1991). It can stall."""

    def improve(backup: Backup) -> Backup:
        step, before = bellman.newton_step(backup, backup.residual), _energy(backup.residual)
        for size in 0.5 ** np.arange(34):
            trial = bellman(backup.values + size * step)
            if _energy(trial.residual) <= (1 - 2 * ARMIJO * size) * before:
                return trial
        return backup

    return _until_repeated(bellman, improve)


def iterate(bellman: Bellman, method: Method, tol: float, most: int) -> tuple[Backup, int]:
    """Run a method until its gap is within tol. Return its best backup and its iterations."""
    backups = method(bellman)
    best, iterations = next(backups), 1
    while best.gap > tol and iterations < most and (backup := next(backups, None)) is not None:
        best, iterations = min(best, backup, key=lambda each: each.gap), iterations + 1
    return best, iterations


def optimum(game: MarkovGame) -> Backup:
    """Return a game's solution to nearly the precision that floats allow."""
    bellman = Bellman(game)
    tol = reward_scale(game) * max(1e-12, 1e-14 * (1 + bellman.future) ** 2)
    return iterate(bellman, safeguarded_newton, tol, np.iinfo(np.int64).max)[0]


def reward_scale(game: MarkovGame) -> float:
    rewards = game.rewards.reshape(game.shape)
    return float(np.abs(rewards).max(where=game.playable, initial=0.0))


def _sure_steps(bellman: Bellman, backup: Backup) -> Iterator[Backup]:
    """Yield Shapley's steps, which are cheap, and then Hoffman and Karp's, which go further."""
    is_game = bellman.game.n_opponent_actions > 1
    # In exact arithmetic this many steps of either kind would halve the gap several times over.
    enough = int(4 * bellman.future) + 10
    for _ in range(min(enough, CHEAP_STEPS) if is_game else enough):
        yield (backup := bellman(bellman.centred(backup.values + backup.residual)))
    earned = -np.inf
    while is_game and (backup := _secured(bellman, backup)).values.sum() > earned:
        earned = backup.values.sum()  # It rises at every step, until rounding stops it.
        yield backup


def _secured(bellman: Bellman, backup: Backup) -> Backup:
    """Return the backup of what the greedy policy earns against its best response."""
    reply = bellman.game.facing(backup.row, 1).discounted(bellman.game.discount)
    return bellman(-optimum(reply).estimate)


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
    unit = 1e-13 * (reward_scale(bellman.game) or 1.0)
    while (key := hash(np.round(backup.values / unit).tobytes())) not in seen:
        seen.add(key)
        yield backup
        backup = improve(backup)


def _energy(residual: Floats) -> float:
    return float(residual @ residual)
