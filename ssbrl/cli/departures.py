"""The states in which a policy departs most from a log, and what the log shows there."""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.cli.policy_table import plain_name
from ssbrl.cli.text import shown
from ssbrl.data import Transitions
from ssbrl.estimation.choices import mean_chances, members
from ssbrl.estimation.intervals import FEWEST_EPISODES
from ssbrl.estimation.margins import LoggedOutcomes
from ssbrl.estimation.steps import Steps
from ssbrl.metrics import Estimate
from ssbrl.metrics.estimates import mean_of
from ssbrl.policies import PolicyLike
from ssbrl.preferences import PreferenceLike
from ssbrl.spaces import Index

LISTED = 5
LEAST_CHANGE = 0.01


class Choice(NamedTuple):
    """An action in a state: its share of the logged play and of the policy's, and what followed."""

    observation: str
    action: str
    logged: float
    learnt: float
    episodes: int
    followed_by: Estimate | None


class Departures(NamedTuple):
    """For each state, the action that gains most and the one that loses most."""

    pairs: list[tuple[Choice, Choice]]
    measure: str  # of what followed


def departures(
    log: Transitions, policy: PolicyLike, player: int, preference: PreferenceLike | None
) -> Departures:
    """Return the finite states in which the most logged steps would have gone another way."""
    scores, episodes, measure = log.rewards * (-1) ** player, np.arange(len(log)), "reward"
    if log.episodes is not None:
        steps = Steps.of(log, player, 1.0 if log.discount is None else log.discount)
        log, episodes = steps.log, steps.episode
        scores, measure = steps.to_come(steps.rewards), "return"
        if preference is not None:
            margins = LoggedOutcomes.of(steps, preference).logged_margins()
            scores, measure = margins[episodes], "margin"
    states, examples, places = np.unique(log.states, return_index=True, return_inverse=True)
    seated = members(log, policy, player)
    learnt = mean_chances(log, examples, seated, player)
    logged = log.counts.behaviour(player)[log.counts.states.searchsorted(states)]
    taken = (log.action_numbers, log.reply_numbers)
    change = learnt - logged
    moved = change.clip(0).sum(axis=1)
    order = np.argsort(-moved * np.bincount(places), kind="stable")
    observations, actions = Index(log.observation_space), Index(seated[0][1].action_space)

    def choice(place: int, action: int) -> Choice:
        rows = np.flatnonzero((places == place) & (taken[player] == action))
        names = (observations.element(int(states[place])), actions.element(int(action)))
        shares = (float(logged[place, action]), float(learnt[place, action]))
        observation, act = (shown(plain_name(each)) for each in names)
        return Choice(observation, act, *shares, *_evidence(episodes[rows], scores[rows]))

    listed = order[moved[order] >= LEAST_CHANGE][:LISTED]
    pairs = [(choice(at, change[at].argmax()), choice(at, change[at].argmin())) for at in listed]
    return Departures(pairs, measure)


def _evidence(episodes: Ints, scores: Floats) -> tuple[int, Estimate | None]:
    # Later visits in one episode share its ending, so only the first counts.
    firsts = scores[np.unique(episodes, return_index=True)[1]]
    if len(firsts) >= FEWEST_EPISODES:
        return len(firsts), mean_of(firsts, 0.95)
    return len(firsts), Estimate(firsts.mean(), np.nan, np.nan) if len(firsts) else None
