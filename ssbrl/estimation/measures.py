"""`evaluate` and `compare` on a log."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.data import Transitions
from ssbrl.estimation.choices import chances_at, members, with_actions_of
from ssbrl.estimation.estimators import WeightedTables, estimators
from ssbrl.estimation.intervals import SHARES
from ssbrl.estimation.margins import Endings
from ssbrl.estimation.steps import Steps
from ssbrl.metrics.results import Comparison, Evaluation
from ssbrl.policies import PolicyLike
from ssbrl.preferences import PreferenceLike


def evaluate_log(
    log: Transitions, policy: PolicyLike, opponent: PolicyLike, player: int, confidence: float
) -> Evaluation:
    steps = _steps(log, [policy], opponent, player)
    (played,) = estimators(steps, {"the policy": _tables(steps, policy, opponent)})
    chances = {
        label: played.mean(1.0 * flags).estimate(confidence, SHARES)
        for label, flags in steps.outcome_flags().items()
    }
    return Evaluation(
        played.mean(steps.rewards).estimate(confidence, steps.possible_returns()),
        played.mean(np.ones(len(log))).estimate(confidence, (1, steps.limit or np.inf)),
        chances,
        np.empty(0),
        [],
        support=played.support,
        effective_episodes=played.effective_episodes,
    )


def compare_log(
    log: Transitions,
    policies: Sequence[PolicyLike],
    opponent: PolicyLike,
    player: int,
    preference: PreferenceLike | None,
    confidence: float,
) -> Comparison:
    endings = Endings.of(_steps(log, policies, opponent, player), preference)
    tables = (_tables(endings.steps, each, opponent) for each in policies)
    both = estimators(endings.steps, dict(zip(("the policy", "the other"), tables, strict=True)))
    margin = endings.margin(*both)
    win = endings.expected(lambda verdict: 1.0 * (verdict > 0), *both)
    loss = endings.expected(lambda verdict: 1.0 * (verdict < 0), *both)
    decided, false_ties = win + loss, endings.self_pairs(*both)
    tie = replace(decided * -1, value=1 - decided.value)
    shares = zip((win, tie, loss), false_ties * np.array([[0, 1], [1, 0], [0, 1]]), strict=True)
    return Comparison(
        margin.estimate(confidence, (-endings.largest, endings.largest)),
        *(share.widened(bias=bias).estimate(confidence, SHARES) for share, bias in shares),
        support=min(each.support for each in both),
        effective_episodes=min(each.effective_episodes for each in both),
    )


def _steps(
    log: Transitions, policies: Sequence[PolicyLike], opponent: PolicyLike, player: int
) -> Steps:
    checks.one_of("player", player, (0,) if log.opponent_space is None else (0, 1))
    if opponent is not None and log.opponent_space is None:
        raise ValueError("An opponent needs a game, but the log has no opponent_actions.")
    for policy in policies:
        log = with_actions_of(log, policy, player)
    if opponent is not None:
        log = with_actions_of(log, opponent, 1 - player)
    return Steps.of(log, player, 1.0, is_joint=opponent is not None)


def _tables(steps: Steps, policy: PolicyLike, opponent: PolicyLike) -> WeightedTables:
    def seated(thing: PolicyLike, seat: int) -> list[tuple[float, Floats]]:
        log, rows = steps.log, steps.examples
        return [(w, chances_at(log, rows, each, seat)) for w, each in members(log, thing, seat)]

    if opponent is None:
        return seated(policy, steps.player)
    first, second = (opponent, policy) if steps.player else (policy, opponent)
    return [
        (weight * other, (rows[:, :, None] * columns[:, None]).reshape(len(rows), -1))
        for weight, rows in seated(first, 0)
        for other, columns in seated(second, 1)
    ]
