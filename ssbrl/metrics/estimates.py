"""Measures of a policy that need no model: from played episodes, with intervals."""

import itertools
from collections import defaultdict, deque
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Env, Floats
from ssbrl.interaction.signature import signature_of
from ssbrl.interaction.stream import check_single, labels_of
from ssbrl.io.archive import digest
from ssbrl.metrics.results import Comparison, Estimate, Evaluation
from ssbrl.policies import PolicyLike
from ssbrl.policies.playing import play
from ssbrl.preferences import Outcome, PreferenceLike, as_relation


def evaluate_by_play(
    env: Env,
    policy: PolicyLike,
    opponent: PolicyLike,
    player: int,
    episodes: int,
    confidence: float,
    seed: int | None,
) -> Evaluation:
    own = played(env, policy, opponent, player, episodes, checks.optional_seed(seed))
    return evaluation_of(signature_of(env).preference, own, confidence)


def compare_by_play(
    env: Env,
    policies: tuple[PolicyLike, PolicyLike],
    opponent: PolicyLike,
    player: int,
    episodes: int,
    confidence: float,
    seed: int | None,
) -> Comparison:
    *seeds, start = seeds_for(env, seed)
    first, second = (
        played(env, each, opponent, player, episodes, own, start)
        for each, own in zip(policies, seeds, strict=True)
    )
    return comparison_of(margins_of(signature_of(env).preference, first, second), confidence)


def seeds_for(env: Env, seed: int | None) -> tuple[int, int, int | None]:
    """Return a seed for each of two policies, and under same_start one for their starts."""
    one, two, start = np.random.SeedSequence(checks.optional_seed(seed)).generate_state(3).tolist()
    return one, two, start if signature_of(env).same_start else None


def evaluation_of(preference: PreferenceLike | None, own: "Plays", confidence: float) -> Evaluation:
    chances = {}
    if (labels := labels_of(preference)) is not None:
        counts = zip(labels, np.bincount(own.outcomes, minlength=len(labels)), strict=True)
        chances = {label: _share(count, len(own.returns), confidence) for label, count in counts}
    means = (mean_of(own.returns, confidence), mean_of(own.lengths, confidence))
    return Evaluation(*means, chances, own.returns, own.outcomes)


def comparison_of(margins: Floats, confidence: float) -> Comparison:
    wins, ties, losses = (int(np.sum(np.sign(margins) == sign)) for sign in (1, 0, -1))
    shares = (_share(count, len(margins), confidence) for count in (wins, ties, losses))
    ratio = Estimate(np.nan, 0.0, np.inf)
    if wins + losses:  # The odds that a pair that is decided is won.
        won = astuple(_share(wins, wins + losses, confidence))
        ratio = Estimate(*(each / (1 - each) if each < 1 else np.inf for each in won))
    return Comparison(mean_of(margins, confidence), *shares, win_ratio=ratio)


def mean_of(samples: Floats, confidence: float) -> Estimate:
    """Return a mean with Student's interval, whose ends are NaN for a single sample."""
    from scipy.special import stdtrit

    mean, count = float(samples.mean()), len(samples)
    if count < 2:
        return Estimate(mean, np.nan, np.nan)
    radius = float(stdtrit(count - 1, (1 + confidence) / 2) * samples.std(ddof=1) / np.sqrt(count))
    return Estimate(mean, mean - radius, mean + radius)


def _share(count: int, total: int, confidence: float) -> Estimate:
    """Return a proportion with Wilson's interval, which stays honest near 0 and 1."""
    from scipy.stats import binomtest

    low, high = binomtest(count, total).proportion_ci(confidence, method="wilson")
    return Estimate(float(count / total), float(low), float(high))


class Plays(NamedTuple):
    returns: Floats
    discounted: Floats  # the returns at the env's discount, if it has one
    lengths: Floats
    outcomes: list[Outcome]
    starts: list[str]  # digests of the first observations, where starts are shared


def played(
    env: Env,
    policy: PolicyLike,
    opponent: PolicyLike,
    player: int,
    episodes: int,
    seed: int | None,
    start_seed: int | None = None,
    *,
    steps: float = np.inf,
) -> Plays:
    """Return some episodes, or as many as are begun within `steps`."""
    episodes = checks.whole_number("episodes", episodes, least=2)
    check_single(env)
    signature = signature_of(env)
    checks.one_of("player", player, (0,) if signature.opponent_space is None else (0, 1))
    seated = (opponent, policy) if player else (policy, opponent)
    starts = None if start_seed is None else itertools.count(start_seed)
    totals, outcomes, digests, episode = np.zeros((3, episodes)), [], [], 0
    returns, discounted, lengths = totals
    discount = 1.0 if signature.discount is None else signature.discount
    stream = play(env, *seated, seed, must_end=True, start_seeds=starts)
    for taken, step in enumerate(stream, start=1):
        if starts and not lengths[episode]:
            digests.append(digest(step.observation))
        reward = -step.reward if player else step.reward
        returns[episode] += reward
        discounted[episode] += reward * discount ** lengths[episode]
        lengths[episode] += 1
        if step.terminated or step.truncated:
            if signature.preference is not None:
                outcomes.append(step.info["outcome"])
            if (episode := episode + 1) == episodes or taken >= steps:
                break
    return Plays(returns[:episode], discounted[:episode], lengths[:episode], outcomes, digests)


def margins_of(preference: PreferenceLike | None, first: Plays, second: Plays) -> Floats:
    """Return the verdict on each pair of episodes. Without a preference the higher return wins."""
    if preference is None:
        # The same rewards in another order are a tie, whatever rounding does to their sum.
        is_tie = np.isclose(first.returns, second.returns, rtol=1e-12, atol=1e-12)
        return np.where(is_tie, 0.0, np.sign(first.returns - second.returns))
    pairs = _paired(first, second) if first.starts else (first.outcomes, second.outcomes)
    return as_relation(preference).margins(*pairs)


def _paired(first: Plays, second: Plays) -> tuple[list[Outcome], list[Outcome]]:
    """Pair outcomes by start. An env that ignores its seed may give the starts in another order."""
    waiting: defaultdict[str, deque[Outcome]] = defaultdict(deque)
    for start, outcome in zip(second.starts, second.outcomes, strict=True):
        waiting[start].append(outcome)
    own = zip(first.starts, first.outcomes, strict=True)
    pairs = [(outcome, waiting[start].popleft()) for start, outcome in own if waiting[start]]
    if len(pairs) < max(len(first.starts) / 2, 2):
        raise ValueError(
            f"same_start needs episodes that begin alike, but only {len(pairs)} of "
            f"{len(first.starts)} could be paired. Make reset(seed=) fix the env's start."
        )
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
