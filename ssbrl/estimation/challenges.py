"""What `challenge` needs of a log: the problem that a rival faces, and the rival's margin.

In a game, a rival has to meet the policy and not the logger. So a step is kept with a chance in
proportion to the policy's chance of its action over the logger's, which is rejection sampling.
"""

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.data import Transitions
from ssbrl.estimation.choices import against, mean_chances, members, play_of, steps_for
from ssbrl.estimation.evidence import Evidence
from ssbrl.estimation.fitted import MOST_RATIO, FittedLog
from ssbrl.estimation.intervals import differences
from ssbrl.estimation.steps import Steps
from ssbrl.metrics.results import Estimate
from ssbrl.policies import Policy, PolicyLike


def log_against(
    game: Transitions, policy: PolicyLike, player: int, rng: np.random.Generator
) -> Transitions:
    """Return the other seat's MDP, from the steps that rejection sampling keeps as the policy's."""
    steps = steps_for(game, [policy], None, player)
    log, rows = steps.log, np.arange(len(game))
    chances, logged = mean_chances(log, rows, members(log, policy, player), player), _logged(steps)
    ratios = np.divide(chances, logged, out=0 * chances, where=logged > 0)
    ratios = ratios if log.is_countable else ratios.clip(max=MOST_RATIO)
    kept = rng.random(len(log)) * ratios.max(axis=1) < ratios[rows, steps.actions]
    if not kept.any():
        raise ValueError(
            "The log never shows the policy's actions, so no rival can learn to meet them. Log "
            "more of that play."
        )
    masks = (log.masks, log.next_masks) if player else (log.opponent_masks, log.next_opponent_masks)
    before, after = (None if each is None else each[kept] for each in masks)
    return Transitions(
        log.observations[kept],
        np.asarray(log.actions if player else log.opponent_actions)[kept],
        -steps.rewards[kept],
        log.next_observations[kept],
        terminated=steps.ends[kept],
        masks=before,
        next_masks=after,
        observation_space=log.observation_space,
        action_space=log.action_space if player else log.opponent_space,
        episodes=False,
    )


def logged_margin(
    log: Transitions, rival: Policy, policy: PolicyLike, player: int, confidence: float
) -> Estimate:
    """Return the rival's return against the policy in a game, and otherwise its gain over it."""
    discount = 1.0 if log.discount is None else log.discount
    if log.opponent_space is None:
        steps = steps_for(log, [rival, policy], None, 0, discount)
        plays = {"the rival": play_of(steps, rival, 0), "the policy": play_of(steps, policy, 0)}
        theirs, own = (x.mean(steps.rewards) for x in Evidence(steps).choose(plays).estimators)
        return (theirs - own).estimate(confidence, differences(steps.possible_returns()))
    # As an opponent, None would be the logged one and not uniform play.
    policy = members(log, None, player)[0][1] if policy is None else policy
    steps = steps_for(log, [rival], policy, 1 - player, discount)
    play = against(steps, play_of(steps, rival, 1 - player), policy)
    (met,) = Evidence(steps).choose({"the policy and its rival": play}).estimators
    return met.mean(steps.rewards).estimate(confidence, steps.possible_returns())


def _logged(steps: Steps) -> Floats:
    """Return the logger's chances in the steps' seat, [n, A]."""
    if not steps.log.is_countable:
        return FittedLog(steps).fitted_chances(steps.player)[0]
    counts = steps.log.counts
    return counts.behaviour(steps.player)[counts.owners[counts.step_choices]]
