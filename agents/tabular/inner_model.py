"""The model of WithOutcomes that the counts of its inner env support.

It is unrolled just as an exact model is. As in every cautious model, each action has a prior that
ends in the unknown outcome. Where the env ends its episodes by a clock of its own, the last step
is counted apart. A model that is too large has its rewards rounded, and else its horizon cut.
"""

import numpy as np

from ssbrl.agents.tabular.cautious_model import PRIOR_COUNT, CautiousModel, with_unknown
from ssbrl.agents.tabular.inner_counts import GOES_ON, TERMINATED, TRUNCATED, InnerCounts
from ssbrl.agents.tabular.memoryless import Memoryless
from ssbrl.aliases import Bools, Floats
from ssbrl.estimation.markov import FEWEST_STEPS
from ssbrl.linalg import distinct_rows
from ssbrl.models import OutcomeMDP
from ssbrl.models.episode import UntrackedError
from ssbrl.models.model import numbered_view
from ssbrl.models.moves import Moves
from ssbrl.models.outcome_rules import UNKNOWN
from ssbrl.models.unrolling import Dynamics, TooLargeError, Unrolled, unroll
from ssbrl.policies import normalised
from ssbrl.preferences import Preference
from ssbrl.preferences.met import MOST_COMPARED
from ssbrl.solvers.responses import ResponseOracle

MOST_STATES, MOST_ENTRIES = 500_000, 10_000_000
REWARD_LEVELS = 64
MOST_CUT = 0.01  # the share of a policy's episodes that may reach a cut horizon
TOO_LARGE = (
    "There are too many combinations of observation, time and return to solve over. Shorten the "
    "horizon, round the rewards, or learn with DeepSSB."
)
LEAST_CHANCE = 1e-4  # that the states explain why the longest episodes all ended


class InnerModel:
    """outcomes: how many are listed, or None if they are numbered as they are met.

    model: over n states, with the unknown as its last outcome.
    outcomes: the numbers of the others.
    observations, states: [n], the number of each state's observation, and of its inner state.
    is_tried: [n, A].
    is_cut: [n], the states after which a cut horizon ends the episode.
    """

    def __init__(self, counts: InnerCounts, outcomes: int | None, same_start: bool) -> None:
        inner, found, cut = _unrolled(counts, outcomes is None)
        moves, states = found.moves, len(found.states)
        reached = moves.successors[moves.ends]
        if outcomes is None:
            # In order of appearance, which does not depend on what was met in earlier models.
            numbers, firsts = np.unique(reached[reached != UNKNOWN], return_index=True)
            self.outcomes = numbers[np.argsort(firsts)]
        else:
            self.outcomes = np.arange(outcomes)
        columns = np.full(self.outcomes.max(initial=0) + 2, len(self.outcomes))
        columns[self.outcomes] = np.arange(len(self.outcomes))
        moves.successors[moves.ends] = states + columns[reached]

        self.states, size = inner.observations[found.states], len(self.outcomes) + 1
        memories = (found.times, found.totals, found.firsts)
        self.observations = counts.rules.augmentation.numbers(self.states, *memories)
        self._state_of = counts.state_of
        self.is_tried: Bools = (moves.lengths > 1).reshape(states, -1)
        self.is_cut: Bools = found.times + 1 == cut
        tie, view = Preference(np.zeros((size, size))), numbered_view(states + size, inner.width)
        self.model = OutcomeMDP.from_moves(
            moves, tie, view, found.start, counts.mask[self.states], same_start=same_start
        )

    def preferring(self, matrix: Floats) -> OutcomeMDP:
        """Return the model under a preference [n, n] between its `outcomes`."""
        return self.model.preferring(Preference(with_unknown(matrix)))

    def cautious(self) -> CautiousModel:
        return CautiousModel(self.model, np.arange(self.model.n_states), self.model.mask.shape)

    def weights(self, matrix: Floats) -> Floats:
        """Return [observations, A], in proportion to the best policy under a preference [n, n]."""
        occupancy = self.cautious().equilibrium(matrix).weights * self.is_tried
        # At a time or a return that the counts never lead to, it plays as it does at the others.
        usual = np.zeros((self._state_of.max() + 1, occupancy.shape[1]))
        np.add.at(usual, self.states, occupancy)
        weights, shown = usual[self._state_of], self.observations
        if np.bincount(shown).max() > 1:
            tables = Memoryless(self.preferring(matrix), shown)
            shown, occupancy = tables.shown, tables.best(occupancy)
        is_known = occupancy.any(axis=1) & weights[shown].any(axis=1)
        weights[shown[is_known]] = occupancy[is_known]
        return weights

    def outlasts_cut(self, policy: Floats) -> bool:
        """Say whether a policy [observations, A] needs more steps than the model has."""
        if not self.is_cut.any():
            return False
        flow = ResponseOracle(self.model).flow(policy[self.observations])
        return bool(flow[: len(self.is_cut)] @ self.is_cut > MOST_CUT)


def _unrolled(counts: InnerCounts, compares: bool) -> tuple[Dynamics, Unrolled, int]:
    """Return the dynamics, what they unroll into, and the horizon if it was cut, or else 0."""
    (steps, weights), rules, cut = counts.table(), counts.rules, 0
    coarse = steps if "return" in rules.augmentation.shown else _rounded(steps)
    while True:
        inner, is_timed = _dynamics(counts, steps, weights)
        inner = inner._replace(horizon=cut or inner.horizon)
        try:
            found = unroll(inner, rules, counts.number, is_timed, MOST_STATES, MOST_ENTRIES)
        except UntrackedError:
            continue
        except TooLargeError as error:
            if steps is coarse and not (is_timed and (cut := error.depth)):
                raise ValueError(TOO_LARGE) from None
        else:
            met = np.count_nonzero(np.bincount(found.moves.successors[found.moves.ends] + 1))
            if steps is coarse or not compares or met <= MOST_COMPARED:
                return inner, found, cut
        steps = coarse


def _rounded(steps: Floats) -> Floats:
    """Return steps with their rewards on a grid of a power of two, which keeps whole ones whole."""
    rewards = steps[:, 5:]
    grid = 2 ** np.ceil(np.log2(np.ptp(rewards, axis=0).clip(min=1e-9) / REWARD_LEVELS))
    coarse = np.rint(rewards / grid) * grid
    return steps if np.allclose(coarse, rewards) else np.hstack([steps[:, :5], coarse])


def _dynamics(counts: InnerCounts, steps: Floats, weights: Floats) -> tuple[Dynamics, bool]:
    """Return the counted env over the states that were seen, and whether time runs out in it."""
    width, horizon = counts.mask.shape[1], counts.rules.horizon
    before, actions, after, closing, lengths = steps[:, :5].T.astype(np.int64)
    seen = np.unique([*before, *after[closing != TERMINATED], *counts.starts])
    rows, size = np.searchsorted(seen, before) * width + actions, len(seen) * width

    is_last = (lengths == lengths.max()) & (closing != GOES_ON)
    is_timed = bool((closing[is_last] == TRUNCATED).any())
    closing[is_last & (closing == TRUNCATED)] = GOES_ON
    ending = np.bincount(rows, weights * (closing != GOES_ON)) / np.bincount(rows, weights).clip(
        min=1
    )
    has_clock = (
        not is_timed
        and weights[is_last].sum() >= FEWEST_STEPS
        and weights[is_last] @ np.log(ending[rows[is_last]]) < np.log(LEAST_CHANCE)
    )
    has_return = "total_reward" in counts.rules.remembered
    needs_end = "length" in counts.rules.remembered or (has_return and counts.pays_early)
    if is_timed or has_clock or (needs_end and horizon is None):
        horizon = max(int(lengths.max()), 1)
    if has_clock:
        rows, size = rows + size * is_last, 2 * size

    # An ending leads to a column of its own, after the states. The last column is the unknown.
    is_end, lasts = closing != GOES_ON, np.unique(after[closing != GOES_ON])
    successors = np.where(
        is_end, len(seen) + np.searchsorted(lasts, after), np.searchsorted(seen, after)
    )
    entries = np.column_stack([rows, successors, closing, steps[:, 5:] * has_return])
    priors = np.zeros((size, entries.shape[1]))
    priors[:, 0], priors[:, 1], priors[:, 2] = np.arange(size), len(seen) + len(lasts), TERMINATED
    entries, weights = np.vstack([entries, priors]), np.append(weights, np.full(size, PRIOR_COUNT))
    kinds, which = distinct_rows(entries)
    entries, weights = entries[kinds], np.bincount(which, weights)

    rows, closing, rewards = entries[:, 0].astype(np.int64), entries[:, 2], entries[:, 3:]
    chances = weights / np.bincount(rows, weights)[rows]
    moves = Moves.from_lengths(
        np.bincount(rows), entries[:, 1], chances, closing != GOES_ON, rewards.sum(axis=1)
    )
    start = normalised(np.array([counts.starts[each] for each in seen.tolist()], float), 1.0)
    observations = np.concatenate([seen, lasts, [UNKNOWN]])
    inner = Dynamics(moves, width, observations, rewards, closing == TERMINATED, start, horizon)
    return inner, is_timed or has_clock or needs_end
