"""Over finite states: play the policy in the model that the log's counts give.

That weights each step by how much more often the policy would take it than the logger did
(marginal importance sampling; Xie, Ma and Wang, 2019), so the error does not grow exponentially
with the length of episodes. A thin log needs more, and gets it in three ways:

- A choice that was logged only a few times is shrunk towards its state's logged play, and a doubly
  robust term undoes the bias. This keeps a chance loop in the counts from holding the policy.
- A choice that was never logged is taken to differ from its state's logged play as do those that
  were logged once, among choices that the policy would make about as often (after Good, 1953).
- Where those are too few to stand in, the play is unsupported, and may be worth anything.
"""

import numpy as np
from scipy import sparse

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.estimation.chain import MarkovChain
from ssbrl.estimation.intervals import Linearised
from ssbrl.estimation.steps import Steps, ranks

# Strata of choices, by how often the policy would have made them in the log's visits to the state.
STRATA = np.array([1 / 4, 1, 4])
# The play on missing choices that the singletons of each stratum may stand in for, per unit of
# their own. The rarer a choice, the less surprising its absence.
MOST_BORROWED = np.array([48, 12, 3, 3])
# A correction's standard error, as a share of itself. And the bias allowed for each choice that the
# whole log lacks, as a share of the standard deviation of a step.
CORRECTION_ERROR, UNLOGGED_ERROR = 0.4, 0.15
KNOWN_COUNT = 5


class CountedModel:
    """A policy in the counted model. Its `chances` are [S, A], or None for the logger's own."""

    def __init__(self, steps: Steps, chances: Floats | None) -> None:
        self.steps, (self.state, self.following) = steps, steps.states
        self.visits = np.bincount(self.state)
        actions = np.zeros_like(self.state) if chances is None else steps.actions
        chances = np.ones((len(self.visits), 1)) if chances is None else chances
        self.choice = self.state * chances.shape[1] + actions
        self.counts = np.bincount(self.choice, minlength=chances.size).reshape(chances.shape)
        prior = self._prior_count()
        pooled = chances * prior / (self.counts + prior)
        # Each step's share of what the model does in its state.
        self.shares = self._over_choice(chances - pooled) + self._over_state(pooled)

        self.is_cut = ~steps.ends & ((self.following < 0) | self._is_endless(chances)[self.state])
        self.goes_on = ~steps.ends & ~self.is_cut
        onward = self._links(self.goes_on, steps.discount * self.shares)
        self.firsts = self.state[steps.log.by_episode.first]
        self.chain = MarkovChain(onward, self.firsts, steps.limit)
        occupancy = self.chain.occupancy
        # A time limit that the logger never met may still cut the policy short.
        may_be_cut = steps.discount == 1 and steps.limit is None
        self.overtime = self.chain.after(steps.time.max() + 1) if may_be_cut else 0 * occupancy
        flow = occupancy[:, None] * chances

        borrowed, self.unsupported = self._stand_ins(flow, chances)
        self.stand_ins = self._over_choice(borrowed)
        self.missing_square = float(np.sum(flow[self.counts == 0] ** 2))
        self.unlogged = float(flow[~self._is_logged(actions)].sum())
        # A singleton is set against the other steps of its state.
        borrowed *= (self.visits / np.maximum(self.visits - 1, 1))[:, None]
        self.corrections = [
            self._over_choice(each) - self._over_state(each)
            for each in (borrowed, occupancy[:, None] * pooled * (self.counts > 0))
        ]
        played = occupancy[self.state] * self.shares
        self.weights = played + sum(self.corrections)
        self.cut_weights = steps.discount * played * self.is_cut
        self.support = max(1 - float(self.unsupported.sum() + self.cut_weights.sum()), 0.0)
        # Staying put tells nothing new, so a run of steps in one state counts once.
        leaving = 1 - onward.diagonal()[self.state] * (steps.limit is None)
        self.evidence = float(played @ leaving / np.sum((self.weights * leaving) ** 2))
        self.effective_episodes = min(self.evidence, len(self.firsts))

    def mean(self, rewards: Floats) -> Linearised:
        """Return the expected sum of rewards [n] over an episode."""
        steps, paid = self.steps, np.bincount(self.state, self.shares * rewards)
        totals, values, next_values = self.chain.values(paid, self.state, self.following)
        usual = values[self.state].mean()
        next_values = np.where(self.goes_on, next_values, usual * self.is_cut)
        targets = rewards + steps.discount * next_values
        corrections = np.array([each @ targets for each in self.corrections])
        modelled = self.chain.start @ totals
        value = modelled + corrections.sum() + self.cut_weights.sum() * usual

        is_alone = self.counts.flat[self.choice] == 1
        noise = np.where(is_alone, *(_residuals(by, targets) for by in (self.state, self.choice)))
        episodes = len(self.firsts)
        start_noise = (totals[self.firsts] - modelled) / np.sqrt(episodes * (episodes - 1))
        step_variance = self.stand_ins @ noise**2 / max(self.stand_ins.sum(), 1e-300)

        extremes = np.array([min(targets.min(), totals.min()), max(targets.max(), totals.max())])
        if np.ptp(extremes) <= 1e-9 * np.abs(extremes).max():  # Nothing bad or good has happened.
            extremes = np.array([min(extremes[0], 0), max(extremes[1], 0)])
        bias = self.unsupported.sum(axis=1) @ np.abs(extremes - values[:, None])
        bias += self.cut_weights.sum() * np.abs(extremes - usual)
        bias += np.maximum(np.array([1, -1]) * (self.overtime @ totals), 0)
        error = CORRECTION_ERROR * np.abs(corrections).sum()
        return Linearised(
            float(value),
            np.concatenate([self.weights * noise, start_noise]),
            bias + UNLOGGED_ERROR * self.unlogged * np.sqrt(step_variance),
            np.abs(extremes - value) / self.evidence,
            self.effective_episodes,
            self.missing_square * step_variance + error**2,
        )

    def gap(self) -> str:
        """Return what the log lacks most, to end a sentence."""
        if self.cut_weights.sum() <= self.unsupported.sum():
            worst = np.unravel_index(self.unsupported.argmax(), self.unsupported.shape)
            state, action = self.steps.choice(*map(int, worst))
            return f"too few steps show what it does, above all {action!r} in state {state!r}"
        row = int(self.cut_weights.argmax())
        state = self.steps.log.next_observations[row : row + 1].tolist()[0]
        return f"the log does not show its episodes ending, above all from state {state!r}"

    def _prior_count(self) -> float:
        """Return the prior's weight: almost none, if repeated choices seldom lead anywhere new."""
        logged = np.count_nonzero(self.counts)
        moves = np.sort(self.choice * (len(self.visits) + 1) + self.following)
        successors = 1 + np.count_nonzero(np.diff(moves))
        novelty = (successors - logged + 1) / (len(self.choice) - logged + 1)
        return float(np.clip(2 * novelty, 0.02, 1))

    def _is_endless(self, chances: Floats) -> Bools:
        """Return [S]: the states from which the counts show no way that the policy could end."""
        from scipy.sparse.csgraph import dijkstra

        steps = self.steps
        if steps.discount < 1 or steps.limit is not None:
            return np.zeros(len(self.visits), dtype=bool)
        is_unsure: Bools = ((chances > 0) & (self.counts < KNOWN_COUNT)).any(axis=1)
        taken = (chances.flat[self.choice] > 0) | is_unsure[self.state]
        leaves = steps.ends | (self.following < 0)
        back = self._links(taken & ~leaves, np.ones(len(taken))).T
        exits = np.unique(self.state[taken & leaves])
        return np.isinf(dijkstra(back, indices=exits, min_only=True, unweighted=True))

    def _stand_ins(self, flow: Floats, chances: Floats) -> tuple[Floats, Floats]:
        """Return [S, A] twice: the missing play that each singleton takes on, and the rest."""
        strata = np.digitize(self.visits[:, None] * chances, STRATA)
        missing = flow * (self.counts == 0)
        single = flow * ((self.counts == 1) & (self.visits[:, None] > 1))
        needed, offered = (
            np.bincount(strata.ravel(), each.ravel(), len(MOST_BORROWED)).clip(1e-200)
            for each in (missing, single)
        )
        met = np.minimum(needed, MOST_BORROWED * offered)
        return single * (met / offered)[strata], missing * (1 - met / needed)[strata]

    def _is_logged(self, actions: Ints) -> Bools:
        """Return [S, A]: whether a choice was made at that observation, in any group."""
        observed = ranks(0, self.steps.log.state_numbers)
        logged = np.zeros((observed.max() + 1, *self.counts.shape[1:]), dtype=np.bool_)
        logged[observed, actions] = True
        return logged[observed[self.steps.examples]]

    def _links(self, kept: Bools, weights: Floats) -> sparse.csr_array:
        entries = (weights[kept], (self.state[kept], self.following[kept]))
        return sparse.csr_array(entries, shape=(len(self.visits),) * 2)

    def _over_choice(self, table: Floats) -> Floats:
        """Return [n]: amounts [S, A], each shared among the steps that made its choice."""
        return (table / np.maximum(self.counts, 1)).ravel()[self.choice]

    def _over_state(self, table: Floats) -> Floats:
        """Return [n]: amounts [S, A], each shared among all the steps from its state."""
        return (table.sum(axis=1) / self.visits)[self.state]


def _residuals(cells: Ints, targets: Floats) -> Floats:
    """Return how far targets lie from their cells' means, scaled so that squares are unbiased."""
    counts = np.bincount(cells).clip(1)
    means, scales = np.bincount(cells, targets) / counts, np.sqrt(counts / (counts - 1).clip(1))
    return (targets - means[cells]) * scales[cells]
