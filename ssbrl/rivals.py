"""`challenge`: how beatable a policy is, from a rival that is trained against it.

With the policy held fixed, each kind of problem is an MDP with plain rewards: a game becomes its
other seat, and an outcome pays its mean margin over a sample of the policy's own. So one learner
serves them all, which counts transitions where observations are finite and is a network elsewhere.
From a log, it counts where it can, and is otherwise FittedQ.
"""

import operator
from dataclasses import dataclass

import numpy as np

from ssbrl import checks
from ssbrl.agents.deep_ssb import DeepSSB
from ssbrl.agents.fitted_q import FittedQ
from ssbrl.agents.model_based_minimax import ModelBasedMinimax
from ssbrl.aliases import Element, Env, StepResult, Wrapper
from ssbrl.data import Transitions
from ssbrl.envs import AgainstOpponent, WithOutcomes
from ssbrl.envs.against_sample import AgainstSample, OutcomeSample
from ssbrl.estimation.challenges import log_against, logged_margin
from ssbrl.interaction.copies import copy_of, unreserved
from ssbrl.interaction.seats import as_gymnasium
from ssbrl.interaction.signature import signature_of
from ssbrl.interaction.stream import check_single, cut_when_negligible
from ssbrl.judges import Judge
from ssbrl.metrics.estimates import Plays, margins_of, mean_of, played, seeds_for
from ssbrl.metrics.results import Estimate
from ssbrl.models.problems import time_limit
from ssbrl.policies import Policy, PolicyLike, as_policy
from ssbrl.spaces import fits_table
from ssbrl.training import train

FEWEST_STEPS = 1_000
SAMPLE_SHARE = 0.2  # of the steps, in which the policy shows its outcomes
ROUNDS, ITERATIONS = 10, 10
LONGEST_DISCOUNT = 0.999


@dataclass(frozen=True)
class Challenge:
    """A rival, and what it gains against a policy. A stronger rival may gain more.

    policy: the rival. In a game it plays the other seat.
    margin: under a preference, its margin over the policy. Under a plain reward, its return less
        the policy's. In a game, its return. Returns are at the env's discount, if it has one.
    """

    policy: Policy
    margin: Estimate


def challenge(
    env: Env | Transitions,
    policy: PolicyLike,
    *,
    steps: int = 200_000,
    episodes: int = 10_000,
    player: int = 0,
    confidence: float = 0.95,
    seed: int | None = None,
) -> Challenge:
    """Return a rival that is trained to beat a policy, and its margin in fresh episodes.

    It needs no model, and shows what can be gained at least, never at most. The rival is a table
    where observations and actions are finite, and otherwise a network, which needs the sb3 extra.

    env: a single env or a two-player PettingZoo env. A Judge is never asked: its estimate is used.
        Or a log with rewards: the rival learns from half of its episodes, and is scored on the
        rest. A policy that was learnt from that log looks harder to beat than it is.
    policy: a policy, an array [S, A], an SB3 model, a function, or None for uniform play.
    steps: how many to train for, at least 1,000. Under a preference, a fifth sample the policy.
    episodes: how many the rival then plays, and outside a game the policy too.
    player: in a game, the policy's seat, 0 or 1.
    confidence: the level of the interval.
    seed: for the env, the training and the policies' draws.

    >>> dice = gym.make("ssbrl/GardnerDice-v0")
    >>> one_die = ssbrl.solve(dice).policy.greedy()
    >>> ssbrl.challenge(dice, one_die, steps=2_000, episodes=2_000, seed=0).margin.low > 0
    True
    """
    confidence = checks.confidence(confidence)
    if isinstance(env, Transitions):
        return _on_log(env, policy, player, confidence, checks.optional_seed(seed))
    episodes = checks.whole_number("episodes", episodes, least=2)
    rival = trained_rival(env, policy, steps, player, seed)
    return Challenge(rival, margin_of(env, rival, policy, player, episodes, confidence, seed))


def margin_of(
    env: Env,
    rival: Policy,
    policy: PolicyLike,
    player: int,
    episodes: int,
    confidence: float,
    seed: int | None,
    *,
    own: Plays | None = None,
) -> Estimate:
    """Return the margin of `challenge`. `own` is the policy's play, by the first of `seeds_for`."""
    env, (first, second, start) = _ending(env), seeds_for(env, seed)
    signature = signature_of(env)
    if signature.opponent_space is not None:
        met = played(env, rival, policy, 1 - player, episodes, second)
        return mean_of(met.discounted, confidence)
    theirs = played(env, rival, None, 0, episodes, second, start)
    own = own or played(env, policy, None, 0, episodes, first, start)
    if signature.preference is None:
        return mean_of(theirs.discounted - own.discounted, confidence)
    return mean_of(margins_of(signature.preference, theirs, own), confidence)


def trained_rival(
    env: Env, policy: PolicyLike, steps: int, player: int, seed: int | None
) -> Policy:
    """Return the rival of `challenge`. Its seeds are apart from those of `seeds_for`."""
    steps = checks.whole_number("steps", steps, least=FEWEST_STEPS)
    check_single(env)
    env = as_gymnasium(env)
    rng = np.random.default_rng(np.random.SeedSequence(checks.optional_seed(seed), spawn_key=(5,)))
    learning, sampling, first_start = rng.integers(2**32, size=3).tolist()
    env = _ending(unreserved(env, learning))
    signature, policy = signature_of(env), as_policy(policy, env, player)
    preference = signature.preference
    if isinstance(preference, Judge) and not preference.asked:
        raise ValueError(
            "The env's Judge has no verdicts yet, so every policy would look unbeatable, and "
            "challenge never asks it. Train an agent on the env first, or give the Judge the "
            "path= of its earlier verdicts."
        )
    if signature.opponent_space is not None:
        env = AgainstOpponent(env, policy, player=1 - player)
    is_small = fits_table(signature_of(env).tabular().observation_space, env.action_space)
    learn = _table if is_small else _network
    if learn is _network:
        checks.optional_library("stable_baselines3", "sb3")  # before any step is spent
    if preference is not None:
        start = first_start if signature.same_start else None
        own = played(env, policy, None, 0, steps, sampling, start, steps=SAMPLE_SHARE * steps)
        env = AgainstSample(env, OutcomeSample(preference, own.outcomes, own.starts), first_start)
        steps = max(steps - int(own.lengths.sum()), steps // 2)
    return learn(env, steps, learning)


def _on_log(
    log: Transitions, policy: PolicyLike, player: int, confidence: float, seed: int | None
) -> Challenge:
    checks.one_of("player", player, (0,) if log.opponent_space is None else (0, 1))
    if log.outcome_labels and not log.rewards.any():
        raise ValueError(
            "On a log, challenge needs rewards, but this one has only outcomes. To set a policy "
            "against another under a preference, use compare(log, policy, other, preference=)."
        )
    rng = np.random.default_rng(seed)
    splitting, learning = rng.integers(2**32, size=2).tolist()
    studied, held_out = log.split(0.5, seed=splitting)
    if log.opponent_space is not None:
        studied = log_against(studied, policy, player, rng)
    # A loop may pay for ever in the counts, where only a time limit ended it in the log.
    discount = LONGEST_DISCOUNT if log.discount in (None, 1) else log.discount
    agent = (ModelBasedMinimax if log.is_countable else FittedQ)(studied, discount=discount)
    train(agent, studied, seed=learning)
    margin = logged_margin(held_out, agent.policy, policy, player, confidence)
    return Challenge(agent.policy, margin)


def _ending(env: Env) -> Env:
    """Return an env whose episodes end, if it has a discount that lets them be cut."""
    env = as_gymnasium(env)
    signature = signature_of(env)
    return cut_when_negligible(env, signature.discount) if signature.preference is None else env


def _table(env: Env, steps: int, seed: int) -> Policy:
    discount = signature_of(env).discount
    if discount in (None, 1) and not isinstance(env, AgainstSample):
        # A loop may pay for ever in the counts, where only a time limit ends it in the env.
        discount = 1 - 1 / max(time_limit(env) or 1_000, 100)
    agent = ModelBasedMinimax(signature_of(env), discount=discount)
    train(agent, env, steps=steps, rounds=ROUNDS, iterations=ITERATIONS, seed=seed)
    return agent.policy


def _network(env: Env, steps: int, seed: int) -> Policy:
    """Under the preference x - y between returns, the unbeatable policy has the best mean."""
    if (discount := signature_of(env).discount) not in (None, 1):
        env = _RandomEnd(env, discount)
    env = WithOutcomes(env, operator.attrgetter("total_reward"), operator.sub)
    try:
        copy_of(env, np.random.default_rng(seed), "").close()
    except ValueError:  # A simulator that cannot be copied is played alone.
        agent = DeepSSB(env, n_envs=1)
    else:
        agent = DeepSSB(env)
    train(agent, env, steps=steps, seed=seed)
    return agent.policy


class _RandomEnd(Wrapper):
    """Goes on with the chance `discount`, which makes the mean return the discounted one."""

    def __init__(self, env: Env, discount: float) -> None:
        super().__init__(env)
        self._survival = discount

    def step(self, action: Element) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        is_over = terminated or self.np_random.random() >= self._survival
        return observation, reward, is_over, truncated, info
