"""Policy iteration from the logged play, on a posterior that is fitted afresh to each iterate."""

import numpy as np
from numpy.linalg import norm

from ssbrl.agents.offline.games import PlausibleGames
from ssbrl.agents.offline.shrinkage import logger_of, shrink
from ssbrl.agents.offline.targets import ratio, targets_of
from ssbrl.aliases import Bools, Floats
from ssbrl.data.counts import Counts
from ssbrl.matrix_games import equilibria
from ssbrl.policies import normalised
from ssbrl.solvers.linear import solve_chain

PESSIMISM = 0.2  # standard deviations
UNTRIED_PESSIMISM = 0.5  # since an opponent will find whichever untried reply is strong
TOLERANCE = 0.01  # of a state's spread of targets
MOST_REVERSALS = 8  # without progress, after which only near ties are flipping back and forth
LONGEST_DISCOUNT = 1 - 1e-7  # stands for 1, and makes the shorter of two equal ways the better


class PolicyIteration:
    """The first player's `values` [S], which `step` improves until they have `settled`.

    is_known: [S], the states of whose value the log tells anything.
    start: [m], the chance of each choice in the play to start from; by default the logged one.
    """

    def __init__(
        self,
        counts: Counts,
        is_known: Bools,
        discount: float,
        unseen: str,
        start: Floats | None = None,
    ) -> None:
        self.counts, self.is_known = counts, is_known
        self.discount = min(discount, LONGEST_DISCOUNT)
        self.masks = [counts.allowed(unseen)[0], counts.masks[1]]
        self.loggers = [logger_of(counts.taken(seat), counts.masks[seat]) for seat in (0, 1)]
        playable = self.masks[0][:, :, None] & self.masks[1][:, None]
        self.untried = playable & (counts.table(counts.tries) == 0)
        self.logged = counts.tries / counts.visits[counts.owners]
        self.unknown_value = self._unknown_value(unseen)
        self.values = self.earned(self.logged if start is None else start)
        self.last_move, self.step_size = np.zeros(len(is_known)), 1.0
        self.record, self.reversals, self.settled = self.values.sum(), 0, False

    def step(self) -> None:
        """Measure, shrink, choose and evaluate."""
        counts = self.counts
        onward = np.append(self.values, 0.0)[counts.successors.clip(max=len(self.values))]
        self.targets = targets_of(counts, self.discount * onward, self.untried)
        choose = self._equilibria if counts.shape[2] > 1 else self._greedy
        played, means, trust, pooling = choose()
        # A choice follows its own record as far as that is trusted, and otherwise its state's.
        weights = played * trust
        weights += (1 - weights.sum(axis=(1, 2), keepdims=True)) * pooling
        worth = self.targets.centre + self.targets.scale * (played * means).sum(axis=(1, 2))
        self._move_to(self.earned(self._tilted(weights, worth).ravel()[counts.choices]))

    def strategy(self, seed: int) -> Floats:
        """Return the best policy [S, A] under the last posterior."""
        counts, strategy = self.counts, self.greedy.copy()
        both_choose = (self.masks[0].sum(axis=1) > 1) & (self.masks[1].sum(axis=1) > 1)
        if len(states := np.flatnonzero(both_choose & (counts.visits > 0))):
            strategy[states] = self.games.best_mixes(self.payoffs, self.masks, states, seed)
        return self.ending(np.where(counts.visits[:, None] > 0, strategy, counts.behaviour(0)))

    def ending(self, strategy: Floats) -> Floats:
        """Return a policy [S, A] with the logged play where it would loop for ever, at a loss.

        To wait once costs too little for the posterior to see, though to wait for ever costs all.
        """
        counts, behaviour = self.counts, self.counts.behaviour(0)
        chances = self.logged * ratio(strategy, behaviour)[counts.owners, counts.actions]
        is_untried = ((strategy > 0) & (behaviour == 0)).any(axis=1)
        is_stuck = counts.trapped(chances > 1e-9) & ~counts.trapped(self.logged > 0) & ~is_untried
        if is_stuck.any():
            is_stuck &= self.earned(chances) < self.earned(self.logged)
        return np.where(is_stuck[:, None], behaviour, strategy)

    def earned(self, chances: Floats) -> Floats:
        """Return the counted model's values [S] when its choices have those chances [m]."""
        return self._total(chances, self.counts.rewards, self.unknown_value)

    def _greedy(self) -> list[Floats]:
        """Return what is played, and the posterior's means, trust and pooling, each [S, A, 1]."""
        found = shrink(self.targets.measured.flat(), self.loggers[0])
        self.payoffs = found.means - PESSIMISM * np.sqrt(found.variances)
        bounds = np.where(self.masks[0], self.payoffs, -np.inf)
        is_best = bounds >= bounds.max(axis=1, keepdims=True) - 1e-9
        self.greedy = normalised(self.loggers[0].mix * is_best, is_best)
        return [each[:, :, None] for each in (self.greedy, found.means, found.trust, found.pooling)]

    def _equilibria(self) -> list[Floats]:
        """Return the same for the mean games. Only the final policy is hedged over others."""
        self.games = games = PlausibleGames(self.targets.measured, *self.loggers)
        self.payoffs = games.means - PESSIMISM * np.sqrt(games.own.variances)[:, :, None]
        feared = UNTRIED_PESSIMISM * np.sqrt(games.variances) * self.untried
        found = equilibria(self.payoffs - feared, mask=self.masks[0], opponent_mask=self.masks[1])
        self.greedy, played = found.row, found.row[:, :, None] * found.column[:, None]
        return [played, games.means - feared, games.trust, games.pooling]

    def _tilted(self, weights: Floats, worth: Floats) -> Floats:
        """Shift weights [S, A, B] to each state's best or worst choice, until they earn `worth`.

        So the prior acts as a chance and not as a reward, which a loop could collect without end.
        """
        weights, means, errors = (
            each.reshape(len(worth), -1)
            for each in (weights, self.targets.means, self.targets.measured.errors)
        )
        earned, states = (weights * means).sum(axis=1), np.arange(len(worth))
        signs = np.where(worth > earned, 1.0, -1.0)
        extremes = np.where(errors < np.inf, signs[:, None] * means, -np.inf).argmax(axis=1)
        shares = ratio(signs * (worth - earned), signs * (means[states, extremes] - earned))
        shares = shares.clip(max=1)
        weights *= 1 - shares[:, None]
        weights[states, extremes] += shares
        return weights

    def _move_to(self, values: Floats) -> None:
        """Iterates can cycle, so steps shorten when they turn back, and otherwise recover."""
        counts, scale = self.counts, self.targets.scale
        move = values - self.values
        # Moves at right angles, as when news passes down a chain, are no cycle.
        turns_back = bool(move @ self.last_move < -0.1 * norm(move) * norm(self.last_move))
        self.reversals += turns_back
        if self.values.sum() > self.record + np.abs(move).max():  # It is still getting somewhere.
            self.record, self.reversals = self.values.sum(), 0
        self.step_size = self.step_size / 2 if turns_back else min(1.5 * self.step_size, 1.0)
        self.last_move, move = move, self.step_size * move
        self.values = self.values + move
        # What matters is how far a state's choices move against one another.
        shifts, firsts = counts.onward @ move, np.unique(counts.owners, return_index=True)[1]
        changes = np.maximum.reduceat(shifts, firsts) - np.minimum.reduceat(shifts, firsts)
        errors = self.targets.measured.errors.min(axis=(1, 2))
        slack = (TOLERANCE * scale * np.sqrt(1 + errors))[counts.visits > 0]
        self.settled = bool((changes <= slack).all()) or self.reversals >= MOST_REVERSALS

    def _unknown_value(self, unseen: str) -> float:
        """Return the worth of a state that was only entered: among the worst, or else the mean."""
        if not (known := self.is_known).any():
            return 0.0
        before = self._total(self.logged, self.counts.rewards, 0.0)[known]
        reach = self._total(self.logged, 0 * self.logged, 1.0)[known]
        mean = before.mean() / (1 - reach.mean())
        if unseen == "allow":
            return float(mean)
        return float(max((before / (1 - reach)).min(), mean - 2 * (before + mean * reach).std()))

    def _total(self, chances: Floats, rewards: Floats, unknown_value: float) -> Floats:
        counts = self.counts
        chances = chances * self.is_known[counts.owners]
        gains = np.bincount(counts.owners, chances * rewards, len(counts.states))
        chain = self.discount * counts.chain(chances)
        return solve_chain(chain, np.where(self.is_known, gains, unknown_value))
