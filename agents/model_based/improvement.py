"""Policy iteration from the logged behaviour, on what the log leaves plausible.

A state is worth what the best mix earns on average over its plausible tables, against an opponent
who knows which of them is real and may play anything that is available. Each iteration fits the
posterior to the values so far, and takes Newton's step towards that equation's solution.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.agents.model_based.edges import Edges, ratio
from ssbrl.agents.model_based.effects import habits_of
from ssbrl.agents.model_based.least_regret import least_regret
from ssbrl.agents.model_based.posterior import Posterior
from ssbrl.agents.model_based.targets import Gauge, Targets, per_state
from ssbrl.aliases import Bools, Floats
from ssbrl.compiled import kernel
from ssbrl.linalg import solve_sparse
from ssbrl.matrix_games import equilibria
from ssbrl.policies import normalised

VALUE_DRAWS, POLICY_DRAWS = 16, 64
LONGEST_DISCOUNT = 1 - 1e-7  # stands for 1, and makes the shorter of two equal ways the better
PESSIMISM = 0.2  # Without an opponent, an action is charged this many standard deviations.
TOLERANCE, LEAST_STEP = 0.01, 0.1
PLAIN_DEFICIT = 2  # standard errors
LONGEST_STEP = 1e4  # residuals; on the way to an equilibrium, two policies may never end
# An opponent who shuns a reply, and is not seen to know best, may be missing a refutation. These
# are the prior odds of shunning, and how far a refutation lies below the range that was logged.
SHUNNING_ODDS, REFUTATION = 0.01, 0.25


class Choice(NamedTuple):
    """A policy, and how its scores depend on the rows' own."""

    strategy: Floats  # [S, A]
    scores: Floats  # [S]
    direct: Floats  # [S, A, B], the weight of each row for its own sake
    pooling: Floats  # [S, A, B], and its share in what remains


class Improvement:
    """One player's values [S] over the states of some Edges, which `step` improves."""

    def __init__(self, edges: Edges, discount: float, unseen: str, seed: int) -> None:
        self.edges, self.discount, self.seed = edges, min(discount, LONGEST_DISCOUNT), seed
        self.avoids = unseen == "avoid"
        counts = (edges.tries.sum(axis=2), edges.tries.sum(axis=1))
        masks = (edges.mask, edges.opponent_mask)
        self.habits = [habits_of(*pair) for pair in zip(counts, masks, strict=True)]
        tried = edges.mask & (counts[0] > 0)
        self.allowed = np.where(self.avoids & tried.any(axis=1, keepdims=True), tried, edges.mask)
        self.behaviour = normalised(self.habits[0].mix * self.allowed, self.allowed)
        self.shunning = self.avoids * _shunning(counts[1], edges.opponent_mask)

        # Where a logger has favourites, some successors are far better known than others.
        rarity = max(
            float(
                ratio(edges.visits @ (each.rarity * mask).sum(1), edges.visits @ (mask.sum(1) - 1))
            )
            for each, mask in zip(self.habits, masks, strict=True)
        )
        self.gauge = Gauge(edges, caution=min(4 * rarity, 1.0))
        self.variances, self.last_step = np.zeros((2, edges.size))
        self.step_size, self.is_settled = 1.0, False

        self.values = self.earned_by(normalised_rows(edges.tries))
        self.logged_q = edges.table(edges.chances * (edges.rewards + self._onward()))
        targets = self.logged_q[edges.tries > 0]
        self.refuted = targets.min() - REFUTATION * np.ptp(targets)

    @property
    def is_random(self) -> bool:
        """Whether repeats of any row differ."""
        edges = self.edges
        noise = edges.scatter.sum() > 1e-20 * edges.counts @ edges.rewards**2
        return bool(noise or (edges.chances < 1).any())

    @property
    def is_certain(self) -> bool:
        """Whether the log holds every choice that matters, and shows no randomness."""
        edges = self.edges
        playable = self.allowed[:, :, None] & edges.opponent_mask[:, None]
        is_complete = edges.tries[playable].all() and not (edges.successors == edges.size).any()
        return bool(is_complete and not self.is_random)

    def step(self) -> None:
        """Fit the posterior to the values, and move them towards those of its best policy."""
        unvisited = self.values.var() * self.gauge.noise_share
        self.targets = targets = self.gauge(
            self._onward(), self.edges.following(self.variances, unvisited)
        )
        self.posterior = posterior = Posterior(targets, *self.habits)
        self.choice = choice = self._greedy() if posterior.other is None else self._mixed()
        rest = 1 - per_state(choice.direct)
        borrowed = rest.ravel() * posterior.borrowing
        weights = choice.direct + (rest - borrowed[:, None, None]) * choice.pooling
        wanted = targets.centre.ravel() + targets.scale.ravel() * choice.scores
        kept = np.ones(len(wanted))
        if posterior.other is not None:
            risk = self.shunning * np.exp(-max(posterior.other.expert_evidence, 0.0))
            kept -= risk * (wanted > self.refuted)
            wanted += (1 - kept) * (self.refuted - wanted)
            kept *= 1 - 1 / LONGEST_STEP
        self._note_variances(normalised_rows(weights + 1e-9 * choice.pooling), targets)

        weights, borrowed = weights * kept[:, None, None], borrowed * kept
        step = self._solved(weights, borrowed, choice.pooling, wanted - self.values)
        # Newton's method can cycle, in a game or when the prior follows the values.
        is_reversed = (step - step.mean()) @ self.last_step < 0
        self.step_size = float(
            np.clip(self.step_size * (0.5 if is_reversed else 1.5), LEAST_STEP, 1)
        )
        self.last_step = step - step.mean()
        self.values = np.clip(self.values + self.step_size * step, *self.limits(REFUTATION))
        slack = TOLERANCE * np.sqrt(targets.noise.ravel()) + 1e-11 * np.abs(self.values).max()
        self.is_settled = bool((np.abs(step) <= slack).all())

    def strategy(self) -> Floats:
        """Return the best policy [S, A] under the last posterior."""
        if self.posterior.other is None:
            return self._vetted(self.choice.strategy)
        strategy, states = self.choice.strategy.copy(), np.flatnonzero(self.allowed.sum(axis=1) > 1)
        for some, tables in self.posterior.draws(states, POLICY_DRAWS, self.seed):
            masks = (self.allowed[some], self.edges.opponent_mask[some])
            strategy[some] = least_regret(tables, *masks)
        return strategy

    def earned_by(self, weights: Floats) -> Floats:
        """Return the counted model's values [S] when its rows are played with `weights`."""
        gains = per_state(weights * self.edges.table(self.edges.chances * self.edges.rewards))
        return self._solved(weights, np.zeros(len(gains)), weights, gains.ravel())

    def limits(self, margin: float) -> tuple[float, float]:
        """Return the least and the most that the logged rewards allow, widened by a share."""
        edges, extremes = self.edges, []
        for extreme in (np.min, np.max):
            going_on, last = (edges.rewards[each] for each in (~edges.ends, edges.ends))
            options = [extreme(going_on) / (1 - self.discount)] if len(going_on) else []
            extremes.append(float(extreme([*options, *([extreme(last)] if len(last) else [])])))
        low, high = extremes
        return low - margin * (high - low), high

    def _onward(self) -> Floats:
        """Return the discounted value after each edge."""
        values = self.values
        unvisited = max(values.min(), values.mean() - 2 * self.avoids * values.std())
        return self.discount * self.edges.following(values, unvisited)

    def _vetted(self, strategy: Floats) -> Floats:
        """Return to the logged play where the counts themselves show that a policy does worse.

        To wait once costs too little to be seen, though to wait for ever costs everything.
        """
        edges, logged = self.edges, normalised_rows(self.edges.tries)
        is_untried = (strategy[:, :, None] * (logged == 0)).any(axis=1, keepdims=True)
        played = np.where(is_untried, logged, strategy[:, :, None])
        deficit = self.earned_by(logged) - self.earned_by(played)
        is_behind = deficit > PLAIN_DEFICIT * self.targets.scale.ravel() / np.sqrt(edges.visits)
        is_culprit = per_state((played - logged) * self.logged_q).ravel() < 0
        return np.where((is_behind & is_culprit)[:, None], logged[:, :, 0], strategy)

    def _greedy(self) -> Choice:
        effects = self.posterior.own
        scores = effects.means - PESSIMISM * np.sqrt(effects.variances)
        best = np.where(self.allowed, scores, -np.inf).max(axis=1)
        strategy = normalised(self.behaviour * (scores >= best[:, None] - 1e-9), self.allowed)
        direct = (strategy * effects.trust)[:, :, None]
        return Choice(strategy, best, direct, effects.pooling[:, :, None])

    def _mixed(self) -> Choice:
        """Take the best of three quick answers. Only the final policy needs the exact one."""
        edges, trust = self.edges, self.posterior.trust
        strategy, replies = np.empty(edges.mask.shape), np.empty(edges.opponent_mask.shape)
        scores = np.empty(edges.size)
        for some, tables in self.posterior.draws(np.arange(edges.size), VALUE_DRAWS, self.seed):
            available, logged, each = (
                edges.opponent_mask[some],
                self.behaviour[some],
                np.arange(len(some)),
            )
            plain = equilibria(
                tables.mean(axis=1), mask=self.allowed[some], opponent_mask=available
            )
            options = np.stack([plain.row, (plain.row + logged) / 2, logged], axis=1)
            earned = np.empty((len(some), 3))
            _worst_cases(tables, options, available, earned)
            best = earned.argmax(axis=1)
            strategy[some], scores[some] = options[each, best], earned[each, best]
            hedging = (best / 2)[:, None]
            replies[some] = (1 - hedging) * plain.column + hedging * self.habits[1].mix[some]
        direct = strategy[:, :, None] * replies[:, None] * trust
        return Choice(strategy, scores, direct, normalised_rows(trust))

    def _note_variances(self, weights: Floats, targets: Targets) -> None:
        """Carry the values' variances a few steps further back."""
        own = (targets.noise * per_state(ratio(weights**2, self.edges.tries))).ravel()
        squared = self.edges.chain(weights).power(2)[:, :-1]
        for _ in range(3):
            self.variances = np.minimum(own + squared @ self.variances, self.values.var())

    def _solved(self, weights: Floats, borrowed: Floats, pooling: Floats, gains: Floats) -> Floats:
        """Return the discounted sum of gains [S] along a chain, which has two further states.

        An unvisited state moves with the mean of the values, and a borrowed level with all rows.
        """
        size, chain = self.edges.size, self.edges.chain
        blocks = [
            [self.discount * chain(weights), borrowed[:, None]],
            [np.append(np.full(size, 1 / size), 0)[None], None],
            [self.discount * chain(pooling).mean(axis=0)[None], None],
        ]
        system = sparse.eye_array(size + 2) - sparse.block_array(blocks)
        return solve_sparse(system.tocsr(), np.append(gains, [0, 0]))[:size]


def _shunning(counts: Floats, mask: Bools) -> Floats:
    """Return the chance that a state lacks a reply for some other reason than too few visits."""
    visits, widths = counts.sum(axis=1), mask.sum(axis=1)
    fewest = np.where(mask, counts, np.inf).min(axis=1)
    rates = (fewest / visits)[(fewest > 0) & (widths > 1)]
    rate = np.minimum(np.quantile(rates, 0.1) if len(rates) else 1.0, 1 / widths)
    return (fewest == 0) * SHUNNING_ODDS / (SHUNNING_ODDS + (1 - rate) ** visits + 1e-300)


def normalised_rows(weights: Floats) -> Floats:
    """Return weights [S, A, B] that sum to 1 in each state."""
    return weights / per_state(weights)


@kernel
def _worst_cases(tables: Floats, options: Floats, available: Bools, out: Floats) -> None:
    """Find what each state's options earn against a best reply, on average over its tables."""
    states, count, rows, columns = tables.shape
    for state in range(states):
        for option in range(options.shape[1]):
            total = 0.0
            for k in range(count):
                worst = np.inf
                for b in range(columns):
                    earned = 0.0 if available[state, b] else np.inf
                    for a in range(rows):
                        earned += options[state, option, a] * tables[state, k, a, b]
                    worst = min(worst, earned)
                total += worst
            out[state, option] = total / count
