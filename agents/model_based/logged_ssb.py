"""An unbeatable policy from a log with outcomes.

Against a fixed rival, outcomes are plain rewards, and the posterior of a learner from rewards says
how far to trust each action's own record. That makes a cautious model, whose equilibrium is the
next rival. The policy is the mean of those equilibria.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from ssbrl.agents.model_based.cautious_model import CautiousModel, with_unknown
from ssbrl.agents.model_based.edges import Edges, ratio
from ssbrl.agents.model_based.improvement import Improvement
from ssbrl.agents.model_based.loops import endings_of, sure_to_end
from ssbrl.aliases import Floats
from ssbrl.data import Transitions
from ssbrl.models import OutcomeMDP
from ssbrl.policies import normalised
from ssbrl.preferences import Preference
from ssbrl.solvers.responses import ResponseOracle

STEPS_PER_RIVAL, RIVALS, NOISE_DRAWS = 2, 8, 8
LEAST_LEAK, MOST_LEAK = 1e-6, 0.5  # The least makes every policy end.


class FictitiousPlay:
    """A log, and the mean `weights` [observations, A] of the equilibria found in it so far.

    labels, matrix: the outcomes, and a first preference between them.
    """

    def __init__(self, log: Transitions, labels: Sequence[Hashable], matrix: Floats) -> None:
        if not log.outcome_labels:
            raise ValueError(
                "This log has no outcomes. Give it the column `outcome`, or pass outcomes= to "
                "Transitions. To maximise its rewards, use ModelBasedMinimax."
            )
        episodes, self.same_start, self.outcomes = log.by_episode, log.same_start, len(labels)
        endings = np.append(log.outcome_positions(labels), -1)[log.outcome_numbers]
        self.edges = Edges(log, endings_of(log, endings, 1.0), 0)
        starts = np.searchsorted(self.edges.states, log.state_numbers[episodes.first])
        self.start = np.bincount(starts, minlength=2 * self.edges.size) / len(starts)
        self.weights, self.rivals = np.zeros(log.tally.mask.shape), 0
        self.occupancy, self.episodes = np.zeros(self.edges.mask.shape), len(episodes)

        # Each last step has a contest, of the episodes that are compared, and an outcome.
        self.last = np.flatnonzero(endings >= 0)
        contests = np.unique(starts * log.same_start, return_inverse=True)[1]
        self.results = (contests[episodes.numbers[self.last]], endings[self.last])
        shape = (contests.max() + 1, len(labels))
        counts = sparse.csr_array((np.ones(len(self.last)), self.results), shape=shape)
        payoffs = ratio(counts @ matrix.T, counts.sum(axis=1)[:, None] * matrix.max())
        self.rewards = np.zeros(len(log))
        self.rewards[self.last] = payoffs[self.results]
        self.edges.pay(self.rewards)
        self.learner = Improvement(self.edges, 1.0, "avoid", 0)

    def model(self) -> CautiousModel:
        """Return the cautious model for what outcomes now pay. The first rival is the logger."""
        for _ in range(STEPS_PER_RIVAL):
            self.learner.step()
        model = _shrunk(self.learner, self.outcomes, self.start, self.same_start)
        return CautiousModel(model, np.arange(model.n_states), model.mask.shape)

    def add(self, model: CautiousModel, matrix: Floats) -> float:
        """Take in a model's equilibrium. Return the most by which it changes what a step pays."""
        found, states = model.equilibrium(matrix), self.edges.states
        self.rivals += 1
        share = 2 / (self.rivals + 1)  # Later rivals count for more.
        self.occupancy += share * (
            self._shrunk_to_logger(model, found.weights, matrix) - self.occupancy
        )
        self.weights[states] = sure_to_end(self.edges, self.occupancy)
        change = share * (found.payoffs[self.results] - self.rewards[self.last])
        self.rewards[self.last] += change
        self.edges.pay(self.rewards)
        return float(np.abs(change).max())

    def _shrunk_to_logger(self, model: CautiousModel, found: Floats, matrix: Floats) -> Floats:
        """Return an equilibrium's weights [S, A], mixed with the logger's after James and Stein.

        A mixed equilibrium balances the outcomes as the log shows them, noise and all. So a logger
        who had favourites, and seems no more beatable than noise would make it, keeps its say.
        """
        learner, weights, phi = self.learner, found.copy(), with_unknown(matrix)
        trust, rng = learner.plays[0].has_favourites, np.random.default_rng(self.rivals)
        behaviour = np.vstack([learner.behaviour, np.zeros_like(learner.behaviour)])
        for chance, part, states, among in model.contests if trust > 0.05 else []:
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
            kept = trust * (max(risk, 0.0) / loss) ** 2
            weights[states] += kept * (chance * visits[:, None] * chances - weights[states])
        return weights[: self.edges.size]


def _shrunk(learner: Improvement, outcomes: int, start: Floats, same_start: bool) -> OutcomeMDP:
    """Return the model whose rows are worth what the learner's posterior says.

    An action follows its own record as far as that is trusted, and otherwise goes to a further
    state, which follows the record of all its state's actions. What it is still worth less than
    that is a chance of the unknown outcome.
    """
    edges, effects, targets = learner.edges, learner.posterior.own, learner.targets
    (states, actions, _), means = edges.shape, targets.means[:, :, 0]
    # Actions that are equally good against this rival may still end differently. So dynamics are
    # shrunk only as unrelated actions would be, and in a way that keeps the logger's outcomes.
    trust = learner.posterior.trust[:, :, 0]
    pooling = normalised((1 - trust) * edges.tries[:, :, 0], trust > 0)
    blend = trust * means + (1 - trust) * (pooling * means).sum(axis=1, keepdims=True)
    losses = blend - targets.centre[:, 0] - targets.scale[:, 0] * effects.lower_bounds
    losses -= (learner.choice.strategy * losses).sum(axis=1, keepdims=True).clip(max=0)
    # The unknown loses to the rival by about as much as one outcome can lose to another.
    leaks = ratio(losses, blend + 1).clip(LEAST_LEAK, MOST_LEAK).ravel()

    unknown, rows = 2 * states + outcomes, np.arange(states * actions)
    columns = np.where(edges.ends, edges.successors + states - 1, edges.successors)
    columns[edges.successors == states] = unknown
    trust, pooling = trust.ravel(), pooling.ravel()
    parts = [
        (edges.chances * (trust * (1 - leaks))[edges.rows], edges.rows, columns),
        ((1 - trust).clip(min=0) * (1 - leaks), rows, states + rows // actions),
        (leaks, rows, np.full(len(rows), unknown)),
        (edges.chances * pooling[edges.rows], (states + edges.owners) * actions, columns),
    ]
    chances, *indices = map(np.concatenate, zip(*parts, strict=True))
    table = sparse.csr_array((chances, indices), shape=(2 * len(rows), unknown + 1))
    mask = np.vstack([learner.allowed, np.tile(np.arange(actions) == 0, (states, 1))])
    undecided = Preference(np.zeros((outcomes + 1, outcomes + 1)))
    return OutcomeMDP(table, undecided, start=start, mask=mask, same_start=same_start)
