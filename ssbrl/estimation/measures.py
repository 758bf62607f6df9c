"""`evaluate` and `compare`: by play in an env, or from a log."""

from collections.abc import Sequence

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Env
from ssbrl.data import Transitions
from ssbrl.estimation.choices import against, play_of, steps_for
from ssbrl.estimation.evidence import Evidence
from ssbrl.estimation.intervals import SHARES, differences
from ssbrl.estimation.margins import LoggedOutcomes
from ssbrl.estimation.provenance import check_unseen
from ssbrl.estimation.singles import SingleAction
from ssbrl.metrics.estimates import compare_by_play, evaluate_by_play
from ssbrl.metrics.results import Comparison, Estimate, Evaluation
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
    policy: a policy, an array [S, A], an SB3 model, a function of one observation, or None for
        uniform play. It must not have been learnt from the log: `cross_validate` scores those.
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
    check_unseen(log, [policy, opponent])
    steps = steps_for(log, [policy], opponent, player)
    play = against(steps, play_of(steps, policy, player), opponent)
    models, (played,) = Evidence(steps).choose({"the policy": play})
    value, bounds = played.mean(steps.rewards), steps.possible_returns()
    action = gain = None
    if single := SingleAction.best(models, steps.rewards, opponent):
        action, lead = single.action, value - single.estimator.mean(steps.rewards)
        gain = single.gain(lead.within(differences(bounds)), confidence)
        if np.array_equal(played.weights, single.estimator.weights):
            gain = Estimate(0.0, 0.0, 0.0)
    length = played.mean(np.ones(len(log)), is_rough=True)
    chances = {
        label: played.mean(1.0 * flags, is_rough=True).estimate(confidence, SHARES)
        for label, flags in steps.outcome_flags().items()
    }
    return Evaluation(
        value.estimate(confidence, bounds),
        length.estimate(confidence, (1, steps.limit or np.inf)),
        chances,
        np.empty(0),
        [],
        support=played.support,
        effective_episodes=played.effective_episodes,
        single_action=action,
        gain_over_single=gain,
    )


def _compare_log(
    log: Transitions,
    policies: Sequence[PolicyLike],
    opponent: PolicyLike,
    player: int,
    preference: PreferenceLike | None,
    confidence: float,
) -> Comparison:
    check_unseen(log, [*policies, opponent])
    outcomes = LoggedOutcomes.of(steps_for(log, policies, opponent, player), preference)
    steps, bounds = outcomes.steps, (-outcomes.largest, outcomes.largest)
    plays = (against(steps, play_of(steps, each, player), opponent) for each in policies)
    models, both = Evidence(steps).choose(
        dict(zip(("the policy", "the other"), plays, strict=True))
    )
    action = gain = None
    if single := SingleAction.best(models, outcomes.rewards_against(both[0]), opponent):
        action, lead = single.action, outcomes.contest(both[0], single.estimator).margin
        gain = single.gain(lead.within(bounds), confidence)
    contest = outcomes.contest(*both)
    return Comparison(
        contest.margin.estimate(confidence, bounds),
        *(each.estimate(confidence, SHARES) for each in (contest.win, contest.tie, contest.loss)),
        win_ratio=contest.win_ratio(confidence),
        support=min(each.support for each in both),
        effective_episodes=min(each.effective_episodes for each in both),
        single_action=action,
        gain_over_single=gain,
    )
