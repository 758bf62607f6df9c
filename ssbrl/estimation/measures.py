"""`evaluate` and `compare`: by play in an env, or from a log."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Env, Floats
from ssbrl.data import Transitions
from ssbrl.estimation.choices import chances_at, members, with_actions_of
from ssbrl.estimation.estimators import WeightedTables, estimators
from ssbrl.estimation.intervals import SHARES
from ssbrl.estimation.margins import LoggedOutcomes
from ssbrl.estimation.steps import Steps
from ssbrl.metrics.estimates import compare_by_play, evaluate_by_play
from ssbrl.metrics.results import Comparison, Evaluation
from ssbrl.policies import PolicyLike
from ssbrl.preferences import PreferenceLike


def evaluate(
    env: Env | Transitions,
    policy: PolicyLike,
    *,
    episodes: int = 1_000,
    opponent: PolicyLike = None,
    player: int = 0,
    confidence: float = 0.95,
    seed: int | None = None,
) -> Evaluation:
    """Return estimates of a policy's undiscounted return, episode length and outcomes.

    env: a single env or a PettingZoo game, to play in. Or a log with episodes, which alone
        is then used; if it cannot support an answer, a ValueError says why.
    policy: a policy, an array [S, A], an SB3 model, or None for uniform play.
    episodes: how many to play. A log is used whole.
    opponent: in a game, who plays the other seat. None is uniform, or on a log the logged one.
    player: the policy's seat, 0 or 1. The return is that player's.
    confidence: the level of the intervals.
    seed: for the env and the policies' draws.

    >>> evaluation = ssbrl.evaluate(gym.make("ssbrl/GardnerDice-v0"), None, seed=0)
    >>> evaluation.reward.low < 3.5 < evaluation.reward.high
    True
    """
    confidence = checks.confidence(confidence)
    if isinstance(env, Transitions):
        return _evaluate_log(env, policy, opponent, player, confidence)
    return evaluate_by_play(env, policy, opponent, player, episodes, confidence, seed)


def compare(
    env: Env | Transitions,
    policy: PolicyLike,
    other: PolicyLike,
    *,
    preference: PreferenceLike | None = None,
    episodes: int = 1_000,
    opponent: PolicyLike = None,
    player: int = 0,
    confidence: float = 0.95,
    seed: int | None = None,
) -> Comparison:
    """Return how one policy does against another, from independent pairs of episodes.

    env: its preference judges each pair. If it has none, the higher return wins. With
        same_start, both episodes of a pair begin alike. Or a log, as `evaluate` takes one.
    policy, other: as `evaluate` takes them.
    preference: judges the outcomes of a log, which has none of its own.
    episodes: how many each policy plays.
    opponent, player, confidence, seed: as in `evaluate`.

    >>> env = gym.make("ssbrl/Millionaire-v0")
    >>> ssbrl.compare(env, ssbrl.solve(env).policy, None, seed=0).margin.low > 0
    True
    """
    confidence = checks.confidence(confidence)
    if isinstance(env, Transitions):
        return _compare_log(env, (policy, other), opponent, player, preference, confidence)
    if preference is not None:
        raise ValueError(
            "preference is for a log. Give an env its own: WithOutcomes(env, outcome, preference), "
            "or, to replace that of a model, ModelEnv(model_of(env).preferring(preference))."
        )
    return compare_by_play(env, (policy, other), opponent, player, episodes, confidence, seed)


def _evaluate_log(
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


def _compare_log(
    log: Transitions,
    policies: Sequence[PolicyLike],
    opponent: PolicyLike,
    player: int,
    preference: PreferenceLike | None,
    confidence: float,
) -> Comparison:
    endings = LoggedOutcomes.of(_steps(log, policies, opponent, player), preference)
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
