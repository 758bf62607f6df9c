"""Scoring what an agent learns from a log, on episodes that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Ints
from ssbrl.data import Transitions
from ssbrl.estimation.cross_validation import Scores, score_folds
from ssbrl.estimation.evidence import Evidence
from ssbrl.estimation.steps import Steps
from ssbrl.metrics.results import CrossValidation
from ssbrl.policies import Policy
from ssbrl.preferences import PreferenceLike
from ssbrl.training.agent import Agent, untrained_copy
from ssbrl.training.loop import train


def cross_validate(
    agent: Agent,
    log: Transitions,
    *,
    folds: int = 5,
    confidence: float = 0.95,
    seed: int | None = None,
    iterations: int | None = None,
    player: int = 0,
) -> CrossValidation:
    """Return estimates of the policy that an agent learns from a log, and of its gain over the log.

    agent: one that learns from logs. Fresh copies are trained, and it is left as it is.
    log: Transitions with episodes.
    folds: into how many parts to deal the episodes. Each scores a copy trained on the others.
    confidence: the chance that an interval holds the truth.
    seed: fixes the folds and the training.
    iterations: as in `train`.
    player: 1 scores `opponent_policy`. In a game, either plays against the logged opponent.

    A log that cannot support an answer raises ValueError, which says why.

    >>> rng = np.random.default_rng(0)
    >>> doses, ward = rng.integers(2, size=1_000), np.zeros(1_000, int)
    >>> cured = rng.random(1_000) < np.where(doses, 0.7, 0.3)
    >>> log = ssbrl.Transitions(ward, doses, cured, ward, terminated=np.ones(1_000))
    >>> result = ssbrl.cross_validate(ssbrl.ModelBasedMinimax(log, discount=1), log, seed=0)
    >>> result.value.low < 0.7 < result.value.high, result.verdict
    (True, 'The log shows an improvement on the logged behaviour.')
    """
    confidence = checks.confidence(confidence)
    trained = train_folds(agent, log, folds=folds, seed=seed, iterations=iterations, player=player)
    return trained.score(confidence).public()


@dataclass(frozen=True, eq=False)
class TrainedFolds:
    """A policy for each of the folds [E] of a log's episodes, learnt from the other folds."""

    evidence: Evidence
    folds: Ints
    policies: list[Policy]
    preference: PreferenceLike | None

    def score(
        self, confidence: float, simplify: Callable[[Policy, Transitions], Policy] | None = None
    ) -> Scores:
        """Return the policies' scores; or those of what `simplify` makes of each and its log."""
        policies, log = self.policies, self.evidence.steps.log
        if simplify is not None:
            logs = (_outside(log, self.folds, fold) for fold in range(len(policies)))
            policies = list(map(simplify, policies, logs))
        return score_folds(self.evidence, self.folds, policies, self.preference, confidence)


def train_folds(
    agent: Agent,
    log: Transitions,
    *,
    folds: int,
    seed: int | None,
    iterations: int | None,
    player: int,
) -> TrainedFolds:
    """Train the copies that `cross_validate` scores."""
    if not (isinstance(agent, Agent) and isinstance(log, Transitions)):
        raise ValueError(
            "cross_validate takes an ssbrl agent and then Transitions, but got a "
            f"{type(agent).__name__} and a {type(log).__name__}. For a fixed policy, use "
            "evaluate(log, policy); for an env, first collect a log."
        )
    if not hasattr(agent, "fit"):
        raise ValueError(
            f"{type(agent).__name__} learns by playing, and cannot learn from a log. Pass an agent "
            "that can, such as FittedQ, ModelBasedMinimax or, for outcomes, ModelBasedSSB."
        )
    folds = checks.whole_number("folds", folds, least=2)
    discount = 1.0 if agent.discount is None else agent.discount
    steps = Steps.of(log.within(agent.signature), player, discount)
    evidence = Evidence(steps)
    if folds > (count := len(steps.groups)):
        raise ValueError(f"folds can be at most the log's {count} episodes, but got {folds}.")

    rng = np.random.default_rng(checks.optional_seed(seed))
    dealt, policies = rng.permutation(count) % folds, []
    for fold, own_seed in enumerate(rng.integers(2**32, size=folds).tolist()):
        others = _outside(steps.log, dealt, fold)
        learner = untrained_copy(agent, others, own_seed)
        history = train(learner, others, iterations=iterations, seed=own_seed, progress=False)
        if history.status == "interrupted":
            raise KeyboardInterrupt
        policies.append(learner.opponent_policy if player else learner.policy)
    return TrainedFolds(evidence, dealt, policies, agent.preference)


def _outside(log: Transitions, folds: Ints, fold: int) -> Transitions:
    return log.of_episodes(np.flatnonzero(folds != fold))
