"""An unbeatable policy from a log with outcomes.

Against a fixed rival, outcomes are plain rewards, and the posterior of a learner from rewards says
how far to trust each action's own record. That makes a cautious model, whose equilibrium is the
next rival. The policy is the mean of those equilibria.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from ssbrl.agents.offline.policy_iteration import PolicyIteration
from ssbrl.agents.offline.targets import ratio
from ssbrl.agents.tabular.cautious_model import CautiousModel, with_unknown
from ssbrl.aliases import Floats
from ssbrl.data import Transitions
from ssbrl.models import OutcomeMDP
from ssbrl.policies import normalised
from ssbrl.preferences import Preference
from ssbrl.solvers.responses import ResponseOracle

STEPS_PER_RIVAL, RIVALS, NOISE_DRAWS = 2, 8, 8
LEAST_LEAK, MOST_LEAK = 1e-6, 0.5  # The least makes every policy end.


class FictitiousPlay:
    """A log, and the mean `occupancy` [S, A] of the equilibria found in it so far.

    labels, matrix: the outcomes, and a first preference between them.
    """

    def __init__(self, log: Transitions, labels: Sequence[Hashable], matrix: Floats) -> None:
        if not log.outcome_labels:
            raise ValueError(
                "This log has no outcomes. Give it the column `outcome`, or pass outcomes= to "
                "Transitions. To maximise its rewards, use ModelBasedMinimax."
            )
        episodes, self.same_start, self.outcomes = log.by_episode, log.same_start, len(labels)
        counts, self.positions = log.counts_by_outcome, log.outcome_positions(labels)
        endings = np.append(self.positions, -1)[log.outcome_numbers]
        starts = np.searchsorted(counts.states, log.states[episodes.first])
        self.start = np.bincount(starts, minlength=2 * len(counts.states)) / len(starts)
        self.occupancy, self.episodes, self.rivals = np.zeros(counts.shape[:2]), len(episodes), 0

        # Each last step has a contest, of the episodes that are compared, and an outcome.
        self.last = np.flatnonzero(endings >= 0)
        contests = np.unique(starts * log.same_start, return_inverse=True)[1]
        self.results = (contests[episodes.numbers[self.last]], endings[self.last])
        shape = (contests.max() + 1, len(labels))
        ended = sparse.csr_array((np.ones(len(self.last)), self.results), shape=shape)
        payoffs = ratio(ended @ matrix.T, ended.sum(axis=1)[:, None] * matrix.max())
        self.rewards = np.zeros(len(log))
        self.rewards[self.last] = payoffs[self.results]
        is_known = (counts.visits > 0) & ~counts.trapped(counts.tries > 0)
        self.learner = PolicyIteration(counts.paying(self.rewards.copy()), is_known, 1.0, "avoid")

    def model(self) -> CautiousModel:
        """Return the cautious model for what outcomes now pay. The first rival is the logger."""
        for _ in range(STEPS_PER_RIVAL):
            self.learner.step()
        model = self._shrunk()
        return CautiousModel(model, np.arange(model.n_states), model.mask.shape)

    def add(self, model: CautiousModel, matrix: Floats) -> float:
        """Take in a model's equilibrium. Return the most by which it changes what a step pays."""
        found = model.equilibrium(matrix)
        self.rivals += 1
        share = 2 / (self.rivals + 1)  # Later rivals count for more.
        self.occupancy += share * (
            self._shrunk_to_logger(model, found.weights, matrix) - self.occupancy
        )
        change = share * (found.payoffs[self.results] - self.rewards[self.last])
        self.rewards[self.last] += change
        self.learner.counts = self.learner.counts.paying(self.rewards.copy())
        return float(np.abs(change).max())

    def weights(self, observations: int) -> Floats:
        """Return [observations, A], in proportion to the policy; 0 where the log never acts."""
        counts, allowed = self.learner.counts, self.learner.masks[0]
        policy = self.learner.ending(normalised(self.occupancy, allowed))
        return counts.spread(policy * (counts.visits > 0)[:, None], observations, 0.0)

    def _shrunk_to_logger(self, model: CautiousModel, found: Floats, matrix: Floats) -> Floats:
        """Return an equilibrium's weights [S, A], mixed with the logger's after James and Stein.

        A mixed equilibrium balances the outcomes as the log shows them, noise and all. So a logger
        who had favourites, and seems no more beatable than noise would make it, keeps its say.
        """
        learner, weights, phi = self.learner, found.copy(), with_unknown(matrix)
        logger, rng = learner.loggers[0], np.random.default_rng(self.rivals)
        behaviour = np.vstack([logger.mix * learner.masks[0], np.zeros_like(logger.mix)])
        for chance, part, states, among in model.contests if logger.unevenness > 0.05 else []:
            oracle, own = ResponseOracle(part), phi[among][:, among]
            chances = normalised(behaviour[states], part.mask)
            visits, logged = np.split(oracle.flow(chances), [part.n_states])
            shocks = np.sqrt(logged) * rng.normal(size=(NOISE_DRAWS // 2, len(logged)))
            shocks -= logged * shocks.sum(axis=1, keepdims=True)
            shocks *= np.sqrt(learner.targets.noise_share / (chance * self.episodes))
            ours = oracle.outcomes(normalised(found[states], part.mask))
            payoffs = (ours + np.vstack([shocks, -shocks])) @ own.T
            risk = np.mean([oracle.respond(each)[1] - ours @ each for each in payoffs])
            loss = max(oracle.respond(own @ logged)[1], risk, 1e-12)
            kept = logger.unevenness * (max(risk, 0.0) / loss) ** 2
            weights[states] += kept * (chance * visits[:, None] * chances - weights[states])
        return weights[: len(self.occupancy)]

    def _shrunk(self) -> OutcomeMDP:
        """Return the model whose choices are worth what the learner's posterior says.

        An action follows its own record as far as that is trusted, and otherwise goes to a further
        state, which follows the record of all its state's actions. What it is still worth less
        than that is a chance of the unknown outcome.
        """
        learner, counts, targets = self.learner, self.learner.counts, self.learner.targets
        (states, actions, _), means = counts.shape, targets.means[:, :, 0]
        # Actions that are equally good against this rival may still end differently. So dynamics
        # are shrunk only as unrelated actions' would be, in a way that keeps the logger's outcomes.
        signal = max(1 - targets.noise_share, 0) * counts.table(counts.effective_tries)
        trust = ratio(signal, signal + targets.noise_share)[:, :, 0]
        pooling = normalised((1 - trust) * counts.taken(0), learner.masks[0])
        blend = trust * means + (1 - trust) * (pooling * means).sum(axis=1, keepdims=True)
        losses = blend - targets.centre[:, None] - targets.scale[:, None] * learner.payoffs
        losses -= (learner.greedy * losses).sum(axis=1, keepdims=True).clip(max=0)
        # The unknown loses to the rival by about as much as one outcome can lose to another.
        leaks = ratio(losses, blend + 1).clip(LEAST_LEAK, MOST_LEAK).ravel()

        unknown, rows = 2 * states + self.outcomes, np.arange(states * actions)
        columns = np.append(np.arange(states), 2 * states + self.positions)[counts.successors]
        edge_rows, idle = counts.choices[counts.edge_choices], np.flatnonzero(counts.visits == 0)
        pools, trust = states + rows // actions, trust.ravel()
        parts = [
            (counts.edge_chances * (trust * (1 - leaks))[edge_rows], edge_rows, columns),
            ((1 - trust) * (1 - leaks), rows, pools),
            (leaks, rows, np.full(len(rows), unknown)),
            (counts.edge_chances * pooling.ravel()[edge_rows], pools[edge_rows] * actions, columns),
            (np.ones(len(idle)), (states + idle) * actions, np.full(len(idle), unknown)),
        ]
        chances, *indices = map(np.concatenate, zip(*parts, strict=True))
        table = sparse.csr_array((chances, indices), shape=(2 * len(rows), unknown + 1))
        mask = np.vstack([learner.masks[0], np.tile(np.arange(actions) == 0, (states, 1))])
        tie = Preference(np.zeros((self.outcomes + 1, self.outcomes + 1)))
        return OutcomeMDP(table, tie, start=self.start, mask=mask, same_start=self.same_start)
