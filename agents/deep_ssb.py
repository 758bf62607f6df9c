"""SSB learning with neural networks: a double oracle whose oracle is Stable-Baselines3.

A population of policies is kept with the outcomes that each has reached, and so with an estimate
of G[i, j] = phi(policy i, policy j). The weights w are an equilibrium of G. In each round a network
is paid phi(outcome, mixture w) at the end of its episodes, and snapshots of it join the population.
Where episodes last more than 16 steps, some rounds learn from a reward for each step instead: see
`deep.guide`.

A run's steps include the episodes that evaluate the members. A schedule, such as a learning rate's,
spans the steps of one call of `train`, and `learning_starts` counts all that the agent has played.
The defaults were tuned with PPO and MaskablePPO. A small `response_gain` in the history may only
mean that the responder is weak: `challenge` says how beatable the policy is.

A comparing function is called about six times for each episode, in alternating orders, so that a
bias for one position cancels. A Judge is asked after each round, about the newest members against
the mixture, and its budget goes a little faster than the steps.

A perceptron with Tanh or ReLU gets standardised inputs, and its policy runs in NumPy. Any other
network runs in PyTorch, on the CPU. Under VecNormalize, each member keeps the scales that it learnt
with. Runs in threads give the same results as alone, but take turns to learn.
"""

import math
from collections.abc import Generator, Iterator, Mapping
from typing import TYPE_CHECKING, cast

import numpy as np

from ssbrl import checks
from ssbrl.agents.deep import algorithms
from ssbrl.agents.deep.guide import Guide
from ssbrl.agents.deep.lanes import Lanes
from ssbrl.agents.deep.payoffs import Member
from ssbrl.agents.deep.population import Population
from ssbrl.agents.deep.run import USUAL_ENVS, DeepRun
from ssbrl.agents.deep.running_stats import RunningStats
from ssbrl.agents.tabular.agent import preference_for
from ssbrl.interaction.seats import as_gymnasium
from ssbrl.interaction.signature import Signature, Source, signature_of
from ssbrl.interaction.stream import labels_of
from ssbrl.io.archive import Tree
from ssbrl.judges import Judge
from ssbrl.policies import MixturePolicy, Policy
from ssbrl.policies.actors import (
    BoxNetworkPolicy,
    Scorer,
    SoftmaxNetworkPolicy,
    output_size,
    scorer_of,
)
from ssbrl.policies.network import Network
from ssbrl.preferences import Preference, PreferenceLike
from ssbrl.spaces import is_finite
from ssbrl.training import Agent, Plan, Run
from ssbrl.training.registry import built_in

if TYPE_CHECKING:
    from ssbrl.agents.deep.oracle import NeuralOracle

# After t steps a round learns for 3.5 t^(2/3) more: about 40 rounds in a million steps.
_ROUND_FACTOR, _ROUND_EXPONENT = 3.5, 2 / 3
# A round lasts at least so many episodes in each lane. A guide's need not end to teach.
_EPISODES_PER_LANE = {"short": 2, "long": 2, "guided": 1}
# Past the first length a guide may help. Past the second, a rollout holds too few endings.
_GUIDED_EPISODE, _LONG_EPISODE = 16, 100
# An evaluation's length, as a share of its round's learning; and how many follow the newcomers'.
_EVALUATION_SHARE, _REEVALUATIONS = 0.05, {"short": 6, "long": 2, "guided": 1}
# The last round is up to this much longer than its turn, and learns for this share of it.
_LAST_STRETCH, _LAST_LEARNING = 2.2, 0.6
# A judge's budget is spent as this power of the steps: early verdicts serve more rounds.
_PACE = 0.7


@built_in(steps=200_000)
class DeepSSB(Agent):
    """Learns a mixture of neural policies that none of its best responses beats.

    env: an env with outcomes, whose actions are finite or a bounded Box. Its observations may be a
        Box, finite, or a Tuple or Dict of those.
    algorithm: PPO, MaskablePPO, A2C, DQN, SAC, TD3 or DDPG, as a name, a class or a subclass.
        By default MaskablePPO where the env has action masks, and otherwise PPO.
    algorithm_kwargs: arguments for the algorithm, which override DeepSSB's choices.
    preference: a Preference, a Judge, or compare(x, y) over each info["outcome"], in place of the
        env's. A Judge's budget is spread over the first call of `train`.
    n_envs: how many copies of the env to play side by side, in one process. They are made by
        deepcopy, and generators among their attributes are reseeded. If yours lie deeper, or the
        env cannot be copied, train on a vector env and leave this out.
    seed: seeds the networks and the agent's draws.

    `policy` is a MixturePolicy, which draws one member for each episode.

    >>> env = gym.make("ssbrl/Investment-v0")
    >>> agent = ssbrl.DeepSSB(env, n_envs=4)
    >>> ssbrl.train(agent, env, steps=1_000, seed=0).status
    'finished'
    """

    resumes_exactly = False
    preference: PreferenceLike
    population: Population
    oracle_weights: Tree

    def double_oracle(self, lanes: Lanes, oracle: "NeuralOracle") -> Iterator[int]:
        """Spend the lanes' steps on rounds. It yields how many steps it is about to take.

        oracle: learns best responses in those lanes.
        """
        population, guide, rng, stats = self.population, self.guide, self.rng, self.stats

        def evaluate(member: Member, steps: float) -> Generator[int, None, float]:
            played = population.payoffs.episodes(member)
            endings = yield from lanes.evaluate(member, played, _EVALUATION_SHARE * steps)
            return population.record(member, endings) if endings else math.nan

        def consult(is_last: bool) -> None:
            if isinstance(self.preference, Judge):
                share = 1.0 if is_last else (1 - lanes.left / lanes.budget) ** _PACE
                population.consult(self.preference, share, rng)

        def round_steps(regime: algorithms.Regime) -> float:
            whole_episodes = _EPISODES_PER_LANE[regime] * len(lanes) * stats.typical_length
            usual = _ROUND_FACTOR * stats.steps**_ROUND_EXPONENT
            return max(usual, whole_episodes, oracle.rollout_steps)

        while lanes.left and (untried := population.untried()):
            yield from evaluate(untried[0], round_steps("short"))
        consult(is_last=False)
        while lanes.left:
            began, payment = stats.steps, None
            regime: algorithms.Regime = "long" if stats.typical_length > _LONG_EPISODE else "short"
            if stats.typical_length > _GUIDED_EPISODE:
                guide.note_endings(lanes.recent)
                payment = guide.payment(population.weights, stats.steps)
            regime = regime if payment is None else "guided"
            lanes.recent.clear()
            oracle.prepare(regime, (regime == "guided" and guide.weights) or self.oracle_weights)
            steps = round_steps(regime)
            is_last = lanes.left < _LAST_STRETCH * steps
            learning = _LAST_LEARNING * lanes.left if is_last else steps
            # Respond to the equilibrium, and add the response to the population.
            newcomers = []
            if rollouts := int(learning // oracle.rollout_steps):
                mixture = population.weights
                reward = population.payoffs.reward(mixture, rng) if payment is None else payment
                yield from oracle.respond(reward, population.start_numbers(rng), rollouts)
                if payment is None:
                    self.oracle_weights = oracle.weights()
                else:
                    guide.weights = oracle.weights()
                for member in (newcomers := oracle.snapshots()):
                    gain = yield from evaluate(member, learning)
                    if member.is_greedy:
                        self.response_gain = gain
                        if payment is None:  # A run of a guide's lucky members would push it out.
                            population.kept = member
            consult(is_last)
            # Firm up the estimates that the new equilibrium rests on.
            done = 0
            while lanes.left and (is_last or done < _REEVALUATIONS[regime]):
                yield from evaluate(population.least_known(rng), steps)
                done += 1
            if payment is not None:
                guide.note_round(stats.steps - began, newcomers, self.response_gain)
                if guide.is_needed() and guide.leads(population.weights):
                    self.oracle_weights = guide.weights  # One payment would never get so far.
        consult(is_last=True)

    def __init__(
        self,
        env: Source,
        *,
        algorithm: algorithms.Algorithm | None = None,
        algorithm_kwargs: Mapping[str, object] | None = None,
        preference: PreferenceLike | None = None,
        n_envs: int = USUAL_ENVS,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, seed=seed)
        self.preference = _preference_for(self.signature, preference)
        self.n_envs = checks.whole_number("n_envs", n_envs)
        self.stats = RunningStats(self.observation_space)
        self.algorithm = algorithms.checked(algorithm, self.action_space)
        self.algorithm_kwargs = algorithms.checked_kwargs(self.algorithm, algorithm_kwargs)
        self.oracle_weights, self.guide = {}, Guide(self.preference)
        self.response_gain = math.nan
        # The first member plays uniformly, or at the centre of a Box.
        outputs = output_size(self.action_space)
        blank = (np.zeros((self.stats.size, outputs)), np.zeros(outputs), "Identity")
        initial = Member(Network(self.stats.scaling(), [blank]), False)
        self.population = Population(self.preference, self.signature.same_start, initial)

    def start_run(self, source: Source, plan: Plan) -> Run:
        env = as_gymnasium(source)
        signature = signature_of(env)
        self.signature.check_spaces(signature)
        self.signature.check_preference(signature)
        if plan.compiled:
            raise ValueError("DeepSSB has no compiled path. Leave out compiled=True.")
        return DeepRun(self, env, plan)

    def make_policy(self, player: int) -> MixturePolicy:
        played = {member: share for member, share in self.population.weights.items() if share > 0}
        return MixturePolicy(map(self._member_policy, played), list(played.values()))

    def _scorer_of(self, network: Tree) -> Scorer:
        return scorer_of(network, self.observation_space, self.action_space)

    def _member_policy(self, member: Member) -> Policy:
        both = (self.observation_space, self.action_space)
        if not is_finite(self.action_space):
            return BoxNetworkPolicy(*both, member.network)
        policy = SoftmaxNetworkPolicy(*both, member.network, self.stats.masks)
        return policy.greedy() if member.is_greedy else policy

    def get_settings(self) -> Tree:
        return {
            "env": self.signature,
            "algorithm": self.algorithm,
            "algorithm_kwargs": self.algorithm_kwargs,
            "preference": self.preference,
            "n_envs": self.n_envs,
            "seed": self.seed,
        }

    def get_state(self) -> Tree:
        learnt: Tree = {"population": self.population.state(), "survey": self.stats.state()}
        if isinstance(self.preference, Judge):
            learnt["verdicts"] = self.preference.get_state()
        return (
            super().get_state()
            | learnt
            | {"learner": self.oracle_weights, "guide": self.guide.state()}
        )

    def set_state(self, state: Tree) -> None:
        if isinstance(self.preference, Judge) and "verdicts" in state:
            self.preference.set_state(state["verdicts"])
        self.population.set_state(state["population"], self._scorer_of)
        self.stats.set_state(state["survey"])
        self.oracle_weights = state["learner"]
        if "guide" in state:
            self.guide.set_state(state["guide"])
        # Building every member's policy checks the masks and the weights.
        weights = self.population.weights
        MixturePolicy(map(self._member_policy, weights), list(weights.values()))
        super().set_state(state)


def _preference_for(signature: Signature, given: PreferenceLike | None) -> PreferenceLike:
    if signature.opponent_space is not None:
        raise ValueError(
            "DeepSSB plays alone, but this is a two-player game. Fix the other player with "
            "AgainstOpponent, and wrap that in WithOutcomes."
        )
    preference = signature.preference if given is None else given
    if callable(preference) and labels_of(preference) is None:
        return preference
    if signature.preference is not None and labels_of(signature.preference) is None:
        raise ValueError(
            "This env's outcomes are not listed, so preference must be a function compare(x, y) "
            "or a Judge with features."
        )
    return preference_for(signature, cast(Preference | Judge | None, given))
