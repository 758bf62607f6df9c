"""Policy iteration from the logged behaviour, on what the log leaves plausible.

A state is worth what the best mix earns on average over its plausible tables, against an opponent
who knows which of them is real and may play anything that is available. Each iteration fits the
posterior to the values so far, and takes Newton's step towards that equation's solution.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.agents.model_based.edges import Edges, ratio
from ssbrl.agents.model_based.effects import LoggedPlay, logged_play_of
from ssbrl.agents.model_based.least_regret import least_regret, replies_to
from ssbrl.agents.model_based.posterior import Posterior
from ssbrl.agents.model_based.targets import TargetEstimator, per_state
from ssbrl.aliases import Bools, Floats
from ssbrl.linalg import solve_sparse
from ssbrl.matrix_games import equilibria
from ssbrl.policies import normalised

VALUE_DRAWS, POLICY_DRAWS = 16, 64
LONGEST_DISCOUNT = 1 - 1e-7  # stands for 1, and makes the shorter of two equal ways the better
TOLERANCE, LEAST_STEP = 0.02, 0.02
PLAIN_DEFICIT = 2  # standard errors
LONGEST_STEP = 1e4  # residuals; on the way to an equilibrium, two policies may never end
# An opponent who shuns a reply, and is not seen to know best, may be missing a refutation. These
# are the prior odds of shunning, and how far a refutation lies below the range that was logged.
SHUNNING_ODDS, REFUTATION = 0.01, 0.25
AVOIDABLE_STATES = 1.5  # that lack a reply, in an episode
CLEAR_RARITY = 0.25


class ScoredPolicy(NamedTuple):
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
        self.plays = [logged_play_of(*pair) for pair in zip(counts, masks, strict=True)]
        tried = edges.mask & (counts[0] > 0)
        self.allowed = np.where(self.avoids & tried.any(axis=1, keepdims=True), tried, edges.mask)
        self.behaviour = normalised(self.plays[0].mix * self.allowed, self.allowed)
        playable = self.allowed[:, :, None] & edges.opponent_mask[:, None]
        self.is_partial = not edges.tries[playable].all()
        self.shunning = self.avoids * _shunning(edges, self.discount)

        self.estimator = TargetEstimator(edges, max(map(_unevenness, self.plays, counts, masks)))
        self.variances, self.last_step = np.zeros((2, edges.size))
        self.steps, self.step_size, self.is_settled = 0, 1.0, False

        self.unvisited: float | None = None
        self.values = self.earned_by(normalised_rows(edges.tries))
        if discount == 1:  # If it followed the values, a loop through it could pay for ever.
            self.unvisited = self._unvisited()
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
        return not (self.is_partial or self.is_random or self.edges.size in self.edges.successors)

    @property
    def mean_value(self) -> float:
        """The states' mean value, in the log's own units."""
        return float(self.values.clip(*self._limits(0.0)).mean() * self.edges.unit)

    def step(self) -> None:
        """Fit the posterior to the values, and move them towards those of its best policy."""
        unvisited = self.values.var() * self.estimator.noise_share
        onward_variances = self.edges.following(self.variances, unvisited)
        self.targets = targets = self.estimator(self._onward(), onward_variances)
        self.posterior = posterior = Posterior(targets, *self.plays)
        self.choice = choice = self._greedy() if posterior.other is None else self._mixed()
        wanted = targets.centre.ravel() + targets.scale.ravel() * choice.scores

        # How the wanted values depend on the present ones.
        rest = 1 - per_state(choice.direct)
        borrowed = rest.ravel() * posterior.borrowing
        weights = choice.direct + (rest - borrowed[:, None, None]) * choice.pooling
        self._note_variances(normalised_rows(weights + 1e-9 * choice.pooling))
        if posterior.other is not None:
            risk = self.shunning * np.exp(-max(posterior.other.expert_evidence, 0.0))
            risk *= wanted > self.refuted
            wanted += risk * (self.refuted - wanted)
            kept = (1 - risk) * (1 - 1 / LONGEST_STEP)
            weights, borrowed = weights * kept[:, None, None], borrowed * kept
        self._move(self._solved(weights, borrowed, choice.pooling, wanted - self.values))

    def strategy(self) -> Floats:
        """Return the best policy [S, A] under the last posterior."""
        if self.posterior.other is None:
            return self._with_baseline(self.choice.strategy)
        strategy, states = self.choice.strategy.copy(), np.flatnonzero(self.allowed.sum(axis=1) > 1)
        for some, tables in self.posterior.draws(states, POLICY_DRAWS, self.seed):
            _, _, a, b = tables.shape
            masks = (self.allowed[some, :a], self.edges.opponent_mask[some, :b])
            strategy[some, :a] = least_regret(tables, *masks)
        return strategy

    def earned_by(self, weights: Floats) -> Floats:
        """Return the counted model's values [S] when its rows are played with `weights`."""
        gains = per_state(weights * self.edges.table(self.edges.chances * self.edges.rewards))
        return self._solved(weights, np.zeros(len(gains)), weights, gains.ravel())

    def _limits(self, margin: float) -> tuple[float, float]:
        """Return the least and the most that the logged rewards allow, widened by a share."""
        edges = self.edges
        totals = np.where(edges.ends, edges.rewards, edges.rewards / (1 - self.discount))
        low, high = float(totals.min()), float(totals.max())
        return low - margin * (high - low), high

    def _move(self, step: Floats) -> None:
        # Newton's method can cycle, in a game or when the prior follows the values.
        growth = 0.5 if (step - step.mean()) @ self.last_step < 0 else 1.5
        self.step_size = min(max(growth * self.step_size, LEAST_STEP), 1.0)
        self.steps, self.last_step = self.steps + 1, step - step.mean()
        self.values = np.clip(self.values + self.step_size * step, *self._limits(REFUTATION))
        variances = self.targets.noise + self.targets.scale**2 * self.is_partial
        slack = TOLERANCE * np.sqrt(variances.ravel()) + 1e-11 * np.abs(self.values).max()
        self.is_settled = bool((self.step_size * np.abs(step) <= slack).all())

    def _onward(self) -> Floats:
        """Return the discounted value after each edge."""
        unvisited = self._unvisited() if self.unvisited is None else self.unvisited
        return self.discount * self.edges.following(self.values, unvisited)

    def _unvisited(self) -> float:
        values = self.values
        return float(max(values.min(), values.mean() - 2 * self.avoids * values.std()))

    def _with_baseline(self, strategy: Floats) -> Floats:
        """Return to the logged play where the counts themselves show that a policy does worse.

        To wait once costs too little to be seen, though to wait for ever costs everything.
        """
        edges, logged = self.edges, normalised_rows(self.edges.tries)
        is_untried = (strategy[:, :, None] * (logged == 0)).any(axis=1, keepdims=True)
        played = np.where(is_untried, logged, strategy[:, :, None])
        deficit = self.earned_by(logged) - self.earned_by(played)
        is_behind = deficit > PLAIN_DEFICIT * self.targets.scale.ravel() / np.sqrt(edges.visits)
        is_culprit = per_state((played - logged) * self.logged_q).ravel() < 0
        return np.where((is_behind & is_culprit)[:, None], self.behaviour, strategy)

    def _greedy(self) -> ScoredPolicy:
        effects = self.posterior.own
        scores = effects.lower_bounds
        best = np.where(self.allowed, scores, -np.inf).max(axis=1)
        strategy = normalised(self.behaviour * (scores >= best[:, None] - 1e-9), self.allowed)
        direct, pooling = (each[:, :, None] for each in (strategy * effects.trust, effects.pooling))
        return ScoredPolicy(strategy, (strategy * effects.means).sum(axis=1), direct, pooling)

    def _mixed(self) -> ScoredPolicy:
        """Take the best of three quick answers. Only the final policy needs the exact one."""
        edges, trust = self.edges, self.posterior.trust
        strategy, replies = np.zeros(edges.mask.shape), np.zeros(edges.opponent_mask.shape)
        scores = np.empty(edges.size)
        for some, tables in self.posterior.draws(np.arange(edges.size), VALUE_DRAWS, self.seed):
            (_, _, a, b), each = tables.shape, np.arange(len(some))
            own, other = self.allowed[some, :a], edges.opponent_mask[some, :b]
            mean = np.einsum("skab->sab", tables) / VALUE_DRAWS
            plain = equilibria(mean, mask=own, opponent_mask=other)
            logged, logged_reply = self.behaviour[some, :a], self.plays[1].mix[some, :b]
            options = np.stack([plain.row, (plain.row + logged) / 2, logged])
            earned = np.stack([(x * replies_to(x, tables, other, each)).sum(1) for x in options])
            best = earned.argmax(axis=0)
            strategy[some, :a], scores[some] = options[best, each], earned[best, each]
            hedging = (best / 2)[:, None]
            replies[some, :b] = (1 - hedging) * plain.column + hedging * logged_reply
        direct = strategy[:, :, None] * replies[:, None] * trust
        return ScoredPolicy(strategy, scores, direct, normalised_rows(trust))

    def _note_variances(self, weights: Floats) -> None:
        """Carry the values' variances a few steps further back."""
        own = (self.targets.noise * per_state(ratio(weights**2, self.edges.tries))).ravel()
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
            [np.append(np.full(size, (self.unvisited is None) / size), 0)[None], None],
            [self.discount * chain(pooling).mean(axis=0)[None], None],
        ]
        system = sparse.eye_array(size + 2) - sparse.block_array(blocks)
        return solve_sparse(system.tocsr(), np.append(gains, [0, 0]))[:size]


def _unevenness(play: LoggedPlay, counts: Floats, mask: Bools) -> float:
    """Return 0 for a logger who tries all actions alike, and 1 for one with clear favourites."""
    visits = counts.sum(axis=1)
    rarity = ratio(visits @ (play.rarity * mask).sum(axis=1), visits @ (mask.sum(axis=1) - 1))
    return min(float(rarity) / CLEAR_RARITY, 1.0)


def _shunning(edges: Edges, discount: float) -> Floats:
    """Return the chance that a state lacks a reply for some other reason than too few visits."""
    visits, widths = edges.visits, edges.opponent_mask.sum(axis=1)
    fewest = np.where(edges.opponent_mask, edges.tries.sum(axis=1), np.inf).min(axis=1)
    rates = (fewest / visits)[(fewest > 0) & (widths > 1)]
    rate = np.minimum(np.quantile(rates, 0.1) if len(rates) else 1.0, 1 / widths)
    chances = (fewest == 0) * SHUNNING_ODDS / (SHUNNING_ODDS + (1 - rate) ** visits)
    # If play meets them at every turn, as in a log without its masks, none can be avoided. To
    # fear them all would only make the policy hurry to lose.
    episodes = max(edges.counts @ edges.ends, (1 - discount) * visits.sum())
    return chances / max(visits @ chances / episodes / AVOIDABLE_STATES, 1.0) ** 4


def normalised_rows(weights: Floats) -> Floats:
    """Return weights [S, A, B] that sum to 1 in each state."""
    return weights / per_state(weights)
