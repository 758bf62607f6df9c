"""Both models from a log's counts, where its states repeat and are Markov.

The policy is played in the counted model, which gives its values and its visits. A step's weight
is the visits to its choice, shared among the steps that made it (Xie, Ma and Wang, 2019), so the
error does not grow exponentially with the length of episodes. They share in proportion to
1 / probability where that is logged, since the logger may have seen more than the state.

A thin log needs more, and gets it in three ways:

- A choice that was logged only a few times is shrunk towards its state's logged play, and the
  weights undo the bias. This keeps a chance loop in the counts from holding the policy.
- A choice that was never logged is taken to differ from its state's logged play as do those that
  were logged once, among choices that the policy would make about as often (after Good, 1953).
- Where those are too few to stand in, the play is unsupported, and may be worth anything.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from ssbrl.aliases import Bools, Floats, Ints, Sparse
from ssbrl.estimation.chain import MarkovChain
from ssbrl.estimation.doubly_robust import DoublyRobust, Errors, Values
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


class CountedLog:
    """What the counts say whatever the policy. Unless `by_action`, there is one action, as logged.

    rows: [S], a step from each state, at which to ask a policy.
    state, choice: [n], each step's.
    tries: [S, A].
    """

    def __init__(self, steps: Steps, *, by_action: bool = True) -> None:
        size = int(np.prod(steps.sizes)) if by_action else 1
        counts, logged = steps.counted(steps.actions * by_action, size), steps.log.probabilities
        if by_action and logged is not None and 0 in steps.seats:
            counts = counts.weighted(1 / logged)
        self.steps, self.counts, self.choice = steps, counts, counts.step_choices
        self.state, self.tries = counts.owners[self.choice], counts.table(counts.tries)[:, :, 0]
        self.shares = counts.weights / counts.tries[self.choice]  # of each step in its choice
        self.rows = np.zeros(len(counts.states), dtype=np.int64)
        self.rows[self.state] = np.arange(len(self.state))
        self.firsts = self.state[steps.log.by_episode.first]
        self.closing, self.is_closing = self._closing()

    def apart(self, folds: Ints) -> "CountedLog":
        """Return counts in which folds [E] share no state, so that none values another's policy."""
        return CountedLog(self.steps.split_by(folds))

    def estimator(self, chances: Floats) -> DoublyRobust:
        """Return the estimator of a policy with these chances [S, A] at `rows`."""
        play = CountedPlay(self, chances)
        return DoublyRobust(self.steps, play.values, play)

    @property
    def propensities(self) -> Floats:
        """[n], how often each step's action was taken in its state."""
        return self.counts.tries[self.choice] / self.counts.visits[self.state]

    @cached_property
    def prior_count(self) -> float:
        """The prior's weight: almost none, if repeated choices seldom lead anywhere new."""
        choices, edges = len(self.counts.choices), len(self.counts.successors)
        novelty = (edges - choices + 1) / (len(self.choice) - choices + 1)
        return float(np.clip(2 * novelty, 0.02, 1))

    @cached_property
    def is_logged(self) -> Bools:
        """[S, A], whether an action was taken at that state's observation, in any group."""
        observed = ranks(0, self.steps.log.states)
        logged = np.zeros((observed.max() + 1, self.tries.shape[1]), dtype=bool)
        logged[observed, self.counts.actions[self.choice]] = True
        return logged[observed[self.rows]]

    def means(self, amounts: Floats) -> Floats:
        """Return [m]: each choice's mean of amounts [n]."""
        return np.bincount(self.choice, self.shares * amounts)

    def spread(self, table: Floats) -> Floats:
        """Return [n]: amounts [S, A], each shared among the steps that made its choice."""
        return table.flat[self.counts.choices][self.choice] * self.shares

    def as_logged(self, table: Floats) -> Floats:
        """Return [S, A]: each state's total of amounts [S, A], shared as its logged play is."""
        return self.tries * (table.sum(axis=1) / self.counts.visits.clip(1))[:, None]

    def residuals(self, targets: Floats) -> Floats:
        """Return [n]: how far targets lie from the mean of their choice in other episodes.

        Where it has no other, the mean is their state's. Squares are unbiased (Bell and McCaffrey,
        2002), though the means are fitted.
        """
        counts, (in_choice, in_state) = self.counts, self._other_episodes
        of_choices = self.means(targets)
        totals = np.bincount(counts.owners, of_choices * counts.tries, len(self.rows))
        of_states = totals / counts.visits.clip(1)
        is_alone = in_choice < 1e-9
        residuals = targets - np.where(is_alone, of_states[self.state], of_choices[self.choice])
        others = np.where(is_alone, in_state, in_choice)
        return residuals / np.sqrt(np.where(others < 1e-9, 1, others))

    @cached_property
    def _other_episodes(self) -> list[Floats]:
        """[n] twice: the share of a step's choice, and of its state, that is in other episodes."""
        found, weights = [], self.counts.weights
        for cells in (self.choice, self.state):
            own = ranks(self.steps.episode, cells)
            found.append(1 - np.bincount(own, weights)[own] / np.bincount(cells, weights)[cells])
        return found

    def _closing(self) -> tuple[Sparse, Bools]:
        """Return the chain's `closing`, and flag the states [S] that only a last step is in."""
        size, counts = len(self.rows), self.counts
        finals = np.flatnonzero((self.steps.time + 1 == self.steps.limit) & (self.steps.time > 0))
        usual = counts.successors[counts.step_edges[finals - 1]]
        if (usual == self.state[finals]).all():
            return sparse.eye_array(size, format="csr"), np.zeros(size, dtype=bool)
        own = self.state[finals]
        closing = sparse.csr_array((np.ones(len(own)), (usual, own)), (size, size))
        return closing.sign(), np.bincount(own, minlength=size) > 0


class CountedPlay:
    """A policy in the counted model: its values, and the weights of its visits.

    chances: [S, A]. start: [S], by default as the episodes began.
    """

    def __init__(self, log: CountedLog, chances: Floats, start: Floats | None = None) -> None:
        self.log, steps, counts, tries = log, log.steps, log.counts, log.tries
        self.is_unknown = (counts.visits == 0) | self._is_trapped(chances)
        chances = chances * ~self.is_unknown[:, None]
        pooled = chances * log.prior_count / (tries + log.prior_count)
        played = chances - pooled + log.as_logged(pooled)
        self.played = played.flat[counts.choices]
        if start is None:
            start = np.bincount(log.firsts, minlength=len(tries)) / len(log.firsts)
        onward = steps.discount * counts.chain(self.played)
        self.chain = MarkovChain(onward, start, steps.limit, log.closing)
        occupancy = self.chain.occupancy[:, None]
        self.flow = occupancy * chances

        self.borrowed, self.unsupported = self._stand_ins(chances)
        # A singleton is set against the other steps of its state.
        singles = self.borrowed * (counts.visits / (counts.visits - 1).clip(1))[:, None]
        shrunk = occupancy * pooled * (tries > 0)
        self.corrections = [each - log.as_logged(each) for each in (singles, shrunk)]
        self.weights = log.spread(occupancy * played + sum(self.corrections))

        self.lost = self.chain.occupancy * self.is_unknown
        self.unclosed = log.closing.sum(axis=1) == 0
        self.lost_at_limit = self.unsupported[log.is_closing].sum()
        self.lost_at_limit += self.chain.arrivals @ self.unclosed
        self.unsupported[log.is_closing] = 0
        missing = self.unsupported.sum() + self.lost.sum() + self._closing_stake()
        self.support = max(float(1 - missing), 0.0)

    def values(self, rewards: Floats, is_rough: bool = False) -> Values:
        log, counts, size = self.log, self.log.counts, len(self.log.rows)
        paid = np.bincount(counts.owners, self.played * log.means(rewards), size)
        at_limit = self.unclosed * self._closing_rewards(rewards).mean()
        moves = (counts.owners[counts.edge_choices], counts.successors.clip(max=size - 1), at_limit)
        totals, usual, later = self.chain.values(paid, *moves)
        if self.lost.any():  # A state of which nothing is known is worth what a usual one is.
            paid[self.is_unknown] = usual[log.state].mean()
            totals, usual, later = self.chain.values(paid, *moves)
        later = (later * (counts.successors < size))[counts.step_edges]
        seen = np.append(rewards + log.steps.discount * later, totals[log.firsts])
        # The corrections in the weights set each choice against its state, so Q is V here.
        own = usual[log.state]
        return Values(totals[log.firsts], own, own, later, np.array([seen.min(), seen.max()]))

    def errors(self, rewards: Floats, values: Values) -> Errors:
        log, steps = self.log, self.log.steps
        targets = rewards + steps.discount * values.successors
        residuals, means = log.residuals(targets), log.means(targets)
        of_singles = self.borrowed.flat[log.counts.choices] @ log.means(residuals**2)
        step_variance = of_singles / max(self.borrowed.sum(), 1e-300)
        corrections = sum(abs(each.flat[log.counts.choices] @ means) for each in self.corrections)
        variance = step_variance * np.sum(self.flow[log.tries == 0] ** 2)
        variance += (CORRECTION_ERROR * corrections) ** 2

        worth, closing = values.states[log.rows], self._closing_rewards(rewards)
        bias = self.unsupported.sum(axis=1) @ np.abs(values.extremes - worth[:, None])
        bias += self.lost.sum() * np.abs(values.extremes - values.states.mean())
        bias += self.lost_at_limit * np.abs([closing.min(), closing.max()] - closing.mean())
        bias += np.maximum(np.array([1, -1]) * (self._overtime @ worth), 0)
        bias += UNLOGGED_ERROR * self.flow[~log.is_logged].sum() * np.sqrt(step_variance)
        weight = self.weights @ self.weights / max(self.weights.sum(), 1e-300)
        return Errors(self.weights * residuals, weight, bias, variance)

    def gap(self) -> str:
        log, steps = self.log, self.log.steps
        if self._closing_stake() > max(self.lost.sum(), self.unsupported.sum()):
            return f"too few steps show what it does at the time limit of {steps.limit} steps"
        if self.lost.sum() <= self.unsupported.sum():
            state, action = np.unravel_index(self.unsupported.argmax(), self.unsupported.shape)
            where = steps.log.observations[log.rows[state : state + 1]].tolist()[0]
            taken = steps.action_name(int(action))
            return f"too few steps show what it does, above all {taken!r} in state {where!r}"
        rows = np.flatnonzero(log.counts.successors[log.counts.step_edges] == self.lost.argmax())
        seen = steps.log.next_observations[rows] if len(rows) else steps.log.observations[:1]
        where = seen[:1].tolist()[0]
        return f"the log does not show its episodes ending, above all from state {where!r}"

    @cached_property
    def _overtime(self) -> Floats:
        """[S], play beyond the longest episode, where a time limit that it never met may lie."""
        steps = self.log.steps
        if steps.discount < 1 or steps.limit or steps.is_cut[steps.time.argmax()]:
            return np.zeros(len(self.lost))
        return self.chain.after(steps.time.max() + 1) * ~self.is_unknown

    def _closing_rewards(self, rewards: Floats) -> Floats:
        return rewards[self.log.is_closing[self.log.state]] if self.lost_at_limit else np.zeros(1)

    def _closing_stake(self) -> float:
        """Return the play lost at a time limit, in proportion to what an episode's end decides."""
        steps = self.log.steps
        if not self.lost_at_limit or steps.log.outcome_labels:
            return float(self.lost_at_limit)
        paid = np.abs(steps.rewards)
        return float(self.lost_at_limit * (1 - paid[~steps.ends].sum() / (paid.sum() or 1)))

    def _is_trapped(self, chances: Floats) -> Bools:
        """Return [S]: the states from which the counts show no way that the policy could end."""
        log, counts = self.log, self.log.counts
        if log.steps.discount < 1 or log.steps.limit is not None:
            return np.zeros(len(chances), dtype=bool)
        is_unsure: Bools = ((chances > 0) & (log.tries < KNOWN_COUNT)).any(axis=1)
        return counts.trapped((chances.flat[counts.choices] > 0) | is_unsure[counts.owners])

    def _stand_ins(self, chances: Floats) -> tuple[Floats, Floats]:
        """Return [S, A] twice: the missing play that each singleton takes on, and the rest."""
        tries, visits = self.log.tries, self.log.counts.visits[:, None]
        strata = np.digitize(visits * chances, STRATA)
        missing, single = self.flow * (tries == 0), self.flow * ((tries == 1) & (visits > 1))
        needed, offered = (
            np.bincount(strata.ravel(), each.ravel(), len(MOST_BORROWED)).clip(1e-200)
            for each in (missing, single)
        )
        met = np.minimum(needed, MOST_BORROWED * offered)
        return single * (met / offered)[strata], missing * (1 - met / needed)[strata]
