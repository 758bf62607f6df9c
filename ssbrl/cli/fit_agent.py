"""Which learner, discount and preference `ssbrl fit` uses for a log."""

import argparse

import numpy as np

from ssbrl.agents.fitted_q import FittedQ
from ssbrl.agents.model_based_minimax import ModelBasedMinimax
from ssbrl.agents.model_based_ssb import ModelBasedSSB
from ssbrl.cli.learner import FEATURES, build_agent, takes
from ssbrl.data import Transitions
from ssbrl.data.discount import Discount, default_discount
from ssbrl.estimation.markov import EARNED, LAST_ACTION, telling_past
from ssbrl.preferences import Preference, Priorities
from ssbrl.spaces import is_table
from ssbrl.training import Agent

# Longer episodes are left to a model of the counts, which plans over all their steps at once.
FEW_STEPS = 10


def agent_for(
    arguments: argparse.Namespace, log: Transitions, preference: Preference | Priorities | None
) -> tuple[Agent, Transitions]:
    """Say which learner and discount serve, and why. Return the agent, and the log at that one."""
    if arguments.player and log.opponent_space is None:
        raise ValueError("--player 1 needs a game, but the log has no column opponent_action.")
    features = FEATURES[arguments.features]() if arguments.features else None
    options = {"preference": preference, "features": features}
    options |= {"unseen": arguments.unseen, "depth": arguments.depth}
    settings = {name: value for name, value in options.items() if value is not None}
    kind, why = (arguments.agent, "") if arguments.agent else _suited(log, settings)
    kind = ModelBasedSSB if kind is ModelBasedMinimax and preference is not None else kind

    discount = Discount(arguments.discount, "")
    if discount.value is None:
        discount = default_discount(log) if preference is None else Discount(1.0, "")
    if discount.value is None:
        raise ValueError(
            f"This log needs a discount, since {discount.reason}. Pass --discount 0.99 to look "
            "about 100 steps ahead, or --discount 1 if every episode is sure to end."
        )
    log = log.with_discount(discount.value)
    settings |= {"discount": log.discount} if takes(kind, ["discount"]) else {}
    agent = build_agent(kind, log, settings)
    print(f"Learning with {kind.__name__}{why and ', since '}{why}.")
    if preference is None and not log.terminated.all():
        print(
            f"The discount is {discount.value:g}{discount.reason and ', since '}{discount.reason}."
        )
    return agent, log


def _suited(log: Transitions, options: dict[str, object]) -> tuple[type[Agent], str]:
    """Return the learner for a log, and a reason that can follow "since"."""
    if "depth" in options:
        return FittedQ, "it can make a rule"
    if not log.is_countable:
        return FittedQ, "the observations seldom repeat"
    if isinstance(options.get("preference"), Priorities):
        return FittedQ, "the outcome has endpoints"
    if "unseen" not in options and _gains_by_pooling(log):
        return FittedQ, "it pools rows that are alike"
    if "preference" in options:
        return ModelBasedSSB, "there is a preference"
    if telling_past(log) in (LAST_ACTION, EARNED):
        return FittedQ, "the observation leaves out a past that matters"
    return ModelBasedMinimax, "the states can be counted"


def _gains_by_pooling(log: Transitions) -> bool:
    """Say whether countable states are rather a table of people than the rules of a process."""
    if not is_table(log.observation_space):
        return False
    is_several = len(log.columns.names) > 1
    if log.terminated.all():
        return is_several or not log.columns.is_category.all()
    is_noisy = np.abs(log.rewards - log.counts.rewards[log.counts.step_choices]).max() > 1e-9
    return is_several and is_noisy and len(log) <= FEW_STEPS * log.terminated.sum()
