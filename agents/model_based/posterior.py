"""What a log leaves plausible of each state's table of values, given the values that follow.

A table is a level, an effect for each player's action, and an interaction. Effects are taken
against the other player's logged mix. So where the log shows none, the logged play is the
equilibrium, and the policy leaves it only as far as the evidence supports.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ssbrl.agents.model_based.edges import ratio
from ssbrl.agents.model_based.effects import Effects, LoggedPlay, Measurements, effects_of
from ssbrl.agents.model_based.targets import Targets, per_state
from ssbrl.aliases import Floats, Ints
from ssbrl.compiled import inline_kernel, kernel

# Logarithms. In a game it costs more to leave an expert's mix, and a log shows less of who is one.
MDP_EXPERT_ODDS, GAME_EXPERT_ODDS = 4.0, 7.0
LEAST_INTERACTION = 0.2  # Where the log cannot tell, it matters what the opponent does.
LEAST_LEVEL_VARIANCE = 0.02  # as a share of the variance of the levels' estimates
# Unrelated cells would differ by action too. This share of that is taken for granted.
CHANCE_EFFECTS = 0.7
FITTING_PASSES, ENTRIES_AT_ONCE = 3, 500_000


class CellPosterior(NamedTuple):
    """A Gaussian belief about cells [S, A, B], and about their means in each row and column."""

    cells: Floats
    shrinkage: Floats  # 1 less the weight of a cell's own measurement
    row_shrinkage: Floats  # how far it gives way to its row's mean
    cell_deviations: Floats
    rows: Floats
    row_deviations: Floats
    columns: Floats
    column_deviations: Floats
    mix: Floats
    opponent_mix: Floats


class Posterior:
    """All in the units of the targets' scores.

    `own` and `other` are the effects of each player's actions, for that player. An estimate takes
    `trust` [S, A, B] from its own row. Of the rest, `borrowing` [S] comes from the other states.
    """

    def __init__(self, targets: Targets, play: LoggedPlay, opponent_play: LoggedPlay) -> None:
        self._targets, self._plays = targets, (play, opponent_play)
        scores, errors, known = targets.scores, targets.errors, targets.known
        flat = [each.reshape(len(scores), -1) for each in (scores, errors, known, 0 * known)]
        spread = effects_of(Measurements(*flat, *np.zeros((4, len(scores)))), 0.0, 0.0).spread
        self._level, self._level_precision, self.borrowing = _shared_levels(targets, spread)
        self._interaction = (spread + LEAST_INTERACTION**2)[:, None, None]
        self.trust = self._interaction / (self._interaction + errors)
        self.own = self._effects(0)
        self.other = self._effects(1) if scores.shape[2] > 1 else None

    def draws(self, states: Ints, count: int, seed: int) -> Iterator[tuple[Ints, Floats]]:
        """Yield some of the states at a time, with `count` plausible tables: [states, K, A, B].

        A or B is 1 where that player has action 0 alone.
        """
        assert self.other is not None
        (mix, *_), (opponent_mix, *_) = self._plays
        shrinkage, rows, columns = 1 - self.trust, self.own.means, -self.other.means
        level = ((mix * rows).sum(axis=1) + (opponent_mix * columns).sum(axis=1))[:, None, None] / 2
        known = self._targets.known
        known = known - per_state(known * mix[:, :, None] * opponent_mix[:, None])
        # A reply that is never played tells nothing of the row means, so they must not move it.
        unplayed = (self._plays[1].rarity * ~self.trust.any(axis=1))[:, None]
        expected = level + unplayed * (rows[:, :, None] - level)
        tables = CellPosterior(
            self.trust * self._targets.scores + shrinkage * (expected + known),
            shrinkage,
            shrinkage * (1 - unplayed),
            np.sqrt(shrinkage * self._interaction),
            rows,
            np.sqrt(self.own.variances),
            columns,
            np.sqrt(self.other.variances),
            mix,
            opponent_mix,
        )
        shocks = _shocks(count, *shrinkage.shape[1:], seed)
        # In a game in turns one player has action 0 alone, and a table is one row or column.
        widths = np.column_stack(
            [np.where(x[states, 1:].any(axis=1), x.shape[1], 1) for x in (mix, opponent_mix)]
        )
        for shape in np.unique(widths, axis=0):
            alike = states[(widths == shape).all(axis=1)]
            size = max(ENTRIES_AT_ONCE // (count * shape.prod()), 1)
            for some in np.split(alike, range(size, len(alike), size)):
                drawn = np.empty((len(some), count, *shape))
                _draw_tables(tables, some, shocks, np.empty(shape.sum()), drawn)
                yield some, drawn

    def _effects(self, player: int) -> Effects:
        """Measure each action against the other's logged mix, and shrink those measurements."""
        own, other = self._plays[:: -1 if player else 1]
        targets, sign = self._targets, -1 if player else 1
        tables = (targets.scores - targets.known, targets.errors, targets.known, self.trust)
        unknown, errors, known, trust = (each.swapaxes(1, 2) if player else each for each in tables)
        mix = other.mix[:, None]
        # What a cell's own samples are not trusted for is taken from the action's other cells.
        weights = mix * trust
        weights += (1 - weights.sum(2, keepdims=True)) * ratio(trust, trust.sum(2, keepdims=True))
        variances = weights**2 * np.where(trust > 0, errors, 0.0)
        variances += (weights - mix) ** 2 * self._interaction
        known, interaction = (mix * known).sum(axis=2), self._interaction.ravel()
        mixing = (other.mix**2).sum(axis=1) * (other.variance > 0)
        measured = Measurements(
            np.ascontiguousarray(sign * ((weights * unknown).sum(axis=2) + known)),
            np.ascontiguousarray(np.where(trust.any(axis=2), variances.sum(axis=2), np.inf)),
            np.ascontiguousarray(sign * known),
            own.rarity,
            interaction * other.variance,
            interaction * (other.variance + CHANCE_EFFECTS * mixing),
            sign * self._level,
            self._level_precision,
        )
        odds = GAME_EXPERT_ODDS if targets.scores.shape[2] > 1 else MDP_EXPERT_ODDS
        return effects_of(measured, own.has_favourites, odds)


def _shared_levels(targets: Targets, spread: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the level that all states suggest for each, its precision, and its weight."""
    weights = 1 / (spread[:, None, None] + targets.errors)
    precisions, scale = per_state(weights).ravel(), targets.scale.ravel()
    offsets = (targets.centre - targets.known_centre).ravel()
    unknown = per_state(weights * (targets.scores - targets.known)).ravel()
    levels, errors = offsets + scale * unknown / precisions, scale**2 / precisions
    shares = (levels.var() + errors.min()) / (levels.var() + errors)
    mean = np.average(levels, weights=shares)
    variance = np.average((levels - mean) ** 2 - errors, weights=shares**2)
    # Few states cannot show that their levels are equal.
    least = max(np.sqrt(2 / len(levels)), LEAST_LEVEL_VARIANCE) * max(levels.var(), errors.mean())
    outside = scale**2 / max(variance, least)
    return (mean - offsets) / scale, outside, outside / (outside + precisions)


@lru_cache(maxsize=4)
def _shocks(count: int, rows: int, columns: int, seed: int) -> Floats:
    """Return [K / 2 + 1, A, B]: none, and then some that are decorrelated, to be mirrored."""
    normal = np.random.default_rng(seed).normal(size=(count // 2, rows * columns))
    left, _, right = np.linalg.svd(normal, full_matrices=False)
    half = left @ right
    half /= np.sqrt((half**2).mean(axis=0))
    return np.vstack([0 * half[0], half]).reshape(-1, rows, columns)


@kernel
def _draw_tables(
    tables: CellPosterior, states: Ints, shocks: Floats, means: Floats, out: Floats
) -> None:
    """Draw the cells, and with them the means [A + B]. Move uncertain cells until they agree."""
    _, count, rows, columns = out.shape
    for position, s in enumerate(states):
        x, y, shrinkage = (
            tables.mix[s, :rows],
            tables.opponent_mix[s, :columns],
            tables.shrinkage[s],
        )
        deviations = tables.cell_deviations[s]
        for k in range(len(shocks)):
            # The last place holds the mean, until the last mirror image replaces it.
            table, excess = out[position, k - 1], 0.0
            for a in range(rows):
                shock = _shock_of_mean(deviations[a], shocks[k, a], y)
                means[a] = tables.rows[s, a] + tables.row_deviations[s, a] * shock
                excess += x[a] * means[a] / 2
                for b in range(columns):
                    table[a, b] = tables.cells[s, a, b] + deviations[a, b] * shocks[k, a, b]
            for b in range(columns):
                shock = _shock_of_mean(deviations[:, b], shocks[k, :, b], x)
                means[rows + b] = tables.columns[s, b] + tables.column_deviations[s, b] * shock
                excess -= y[b] * means[rows + b] / 2
            # Both sets of means must average to one level.
            for _ in range(FITTING_PASSES):
                for a in range(rows):
                    _shift_to_mean(table[a], tables.row_shrinkage[s, a], y, means[a] - excess)
                for b in range(columns):
                    _shift_to_mean(table[:, b], shrinkage[:, b], x, means[rows + b] + excess)
        for k in range(count // 2):
            for a in range(rows):
                for b in range(columns):
                    mirrored = 2 * out[position, -1, a, b] - out[position, k, a, b]
                    out[position, count // 2 + k, a, b] = mirrored


@inline_kernel
def _shock_of_mean(deviations: Floats, shocks: Floats, mix: Floats) -> float:
    """Return the standard normal variable by which some cells' shocks move their mean."""
    total, variance = 0.0, 1e-300
    for i in range(len(mix)):
        total += mix[i] * deviations[i] * shocks[i]
        variance += (mix[i] * deviations[i]) ** 2
    return total / np.sqrt(variance)


@inline_kernel
def _shift_to_mean(cells: Floats, shrinkage: Floats, mix: Floats, mean: float) -> None:
    """Give cells a mean under a mix, moving each in proportion to its shrinkage."""
    slack = 1e-6
    for i in range(len(cells)):
        mean, slack = mean - mix[i] * cells[i], slack + mix[i] * shrinkage[i]
    step = mean / slack
    for i in range(len(cells)):
        cells[i] += shrinkage[i] * step
