"""What the data leave uncertain about a linear Q, and which ridge they favour.

ridge="auto" runs the learner with each of a few ridges, and keeps the one with the least Bellman
error on the log. `hedge` fits a Gaussian belief about the weights, by Bayesian regression on the
Bellman targets. In a game the policy is then the mean strategy of 64 draws from that belief, and
in an MDP the greedy action of its centre. That pays on small logs, and costs a little on large.
"""

import copy
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from ssbrl.agents.linear.newton import MOST_ITERATIONS, Newton, Residual
from ssbrl.agents.linear.sources import RowSource, StreamSource
from ssbrl.aliases import Floats

# Shares of the Gram matrix's mean diagonal.
RIDGES = (0.0, 1e-4, 1e-2, 0.1, 1.0, 3.0)
AMPLE = 10  # transitions for each weight
PAIRS_OF_DRAWS = 32
# No target counts as more exact than this share of itself.
ROUNDING = 1e-9

ResidualFactory: TypeAlias = Callable[[RowSource, float], Residual]  # of a source and a ridge


def chosen_ridge(residual: ResidualFactory, source: RowSource, count_power: float) -> float:
    """Return the ridge whose softened run ends with the least squared Bellman error.

    That error, unlike the projected one, bounds the loss of the greedy policy.
    """
    if source.basis.is_one_hot:
        return 0.0  # A table fits its log exactly.
    source = copy.copy(source)
    source.even_ties = True
    # Over continuous states the error also counts the variance of the next state's value, which a
    # ridge lowers merely by flattening Q. So an ample log gets no more than keeps the system sound.
    is_ample = isinstance(source, StreamSource) and source.samples > AMPLE * source.basis.size

    def error(ridge: float) -> float:
        newton = Newton(np.zeros(source.basis.size), "backtracking")
        for _ in range(MOST_ITERATIONS):
            newton.step(residual(source, ridge))
            if newton.is_finished:
                break
        errors = source.errors(newton.weights[None])
        return sum(rows.counts @ delta[:, 0] ** 2 for rows, delta in errors)

    groups = (rows for chunk in source.chunks() for rows in chunk.groups)
    trace = sum(rows.counts**count_power @ (rows.features**2).sum(axis=1) for rows in groups)
    shares = RIDGES[:2] if is_ample else RIDGES
    return min((share * float(trace / source.basis.size) for share in shares), key=error)


class Belief(NamedTuple):
    """A Gaussian over weights.

    spread: draws from it less the centre, [pairs, d]; or a table's standard deviations, [d].
    """

    centre: Floats
    spread: Floats

    def played(self, rng: np.random.Generator, is_game: bool) -> Iterator[Floats]:
        """Yield, in batches [m, d], the weights whose strategies a hedged policy averages."""
        if not is_game:  # With no opponent to exploit a mistake, the mean is the best bet.
            yield self.centre[None]
            return
        rng = copy.deepcopy(rng)  # Looking at a policy must change nothing.
        for pair in range(PAIRS_OF_DRAWS):
            offset = rng.normal(scale=self.spread) if self.spread.ndim == 1 else self.spread[pair]
            yield np.array([self.centre + offset, self.centre - offset])


def belief_about(weights: Floats, source: RowSource, rng: np.random.Generator) -> Belief:
    """Regress the targets y = r + gamma v(s') on the features, with a prior centred on `weights`.

    A row logged c times has variance misfit + noise / c, since its repeats share what the features
    miss. The prior lets Q vary as much as y does.
    """
    size = source.basis.size
    misfit, noise, prior = _variances(weights, source)
    if not prior:
        return Belief(weights, np.zeros(size))
    gram, pull = np.zeros(size if source.basis.is_one_hot else (size, size)), np.zeros(size)
    for rows, errors in source.errors(weights[None]):
        precision = 1 / (misfit + noise / rows.counts)
        if isinstance(source, StreamSource):  # Its counts are weights, and nothing repeats.
            precision = rows.counts / (misfit + noise)
        pull[rows.columns] -= rows.features.T @ (precision * errors[:, 0])
        if source.basis.is_one_hot:
            gram += rows.features.T @ precision
        else:
            gram[rows.columns, rows.columns] += (rows.features.T * precision) @ rows.features
    if source.basis.is_one_hot:
        # A state without data has no draws to average, and plays uniformly.
        by_state = gram.reshape(-1, math.prod(source.basis.actions))
        variances = (by_state.any(axis=1, keepdims=True) / (by_state + 1 / prior)).ravel()
        return Belief(weights + variances * pull, np.sqrt(variances))
    strengths, axes = np.linalg.eigh(gram)
    root = axes / np.sqrt(strengths.clip(min=0) + 1 / prior)
    spread = copy.deepcopy(rng).normal(size=(PAIRS_OF_DRAWS, size)) @ root.T
    return Belief(weights + root @ (pull @ root), spread)


def _variances(weights: Floats, source: RowSource) -> tuple[float, float, float]:
    """Return the misfit of a row, the noise of one transition, and the prior on one weight."""
    counts, errors, targets, lengths, scatter = np.hstack(list(_row_figures(weights, source)))
    if not lengths.any():
        return 0.0, 0.0, 0.0
    among_repeats = (source.scatter + counts @ scatter) / max(source.samples - len(counts), 1)
    # A fit absorbs the errors that would show its noise: one transition's for each weight. In a
    # table, those that go unseen are of the choices that were logged once.
    absorbed = np.sum(counts == 1) if source.basis.is_one_hot else min(len(weights), len(counts))
    absorbed = absorbed / source.samples
    deviations = targets - np.average(targets, weights=counts)
    noise = among_repeats + absorbed * np.average(deviations**2, weights=counts)
    misfit = np.mean(errors**2 + (ROUNDING * targets) ** 2)
    return misfit, noise, np.mean(targets**2) / np.mean(lengths)


def _row_figures(weights: Floats, source: RowSource) -> Iterator[Floats]:
    """Yield [5, n]: each row's count, delta, y and |phi|^2, and the variance of gamma v(s')."""
    for chunk in source.chunks():
        values = source.values(chunk, weights[None])
        for rows in chunk.groups:
            errors = rows.errors(weights[None], values, source.discount)[:, 0]
            targets = rows.features @ weights[rows.columns] - errors
            ahead = source.discount * values[0]
            scatter = (rows.onward @ ahead**2 - (rows.onward @ ahead) ** 2).clip(min=0)
            yield np.array([rows.counts, errors, targets, (rows.features**2).sum(axis=1), scatter])
