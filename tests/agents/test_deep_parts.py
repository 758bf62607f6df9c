"""DeepSSB's population, lanes and oracle, each against an answer worked by hand."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import ssbrl
from ssbrl.agents.deep.lanes import Lanes
from ssbrl.agents.deep.oracle import NeuralOracle
from ssbrl.agents.deep.payoffs import EpisodeResult, Member, Rivals, SampledPayoffs
from ssbrl.agents.deep.population import Population
from ssbrl.agents.deep.running_stats import RunningStats
from ssbrl.interaction.stream import Stream
from ssbrl.policies.network import Network
from ssbrl.policies.sb3_network import inputs_of

# Each outcome's weight in the equilibrium is the margin opposite: 1/2, 1/3 and 1/6.
CYCLE = np.array([[0, 1, -2, 0], [-1, 0, 3, 3], [2, -3, 0, 1], [0, -3, -1, 0]])
either_form = pytest.mark.parametrize(
    "preference", [ssbrl.Preference(CYCLE), lambda x, y: CYCLE[x, y]], ids=["matrix", "function"]
)


def finished(pieces):
    while True:
        try:
            next(pieces)
        except StopIteration as stop:
            return stop.value


def population_of(preference, episodes):
    """Return a population whose i-th member has reached outcome i, episodes[i] times."""
    members = [Member({}, is_greedy=True) for _ in episodes]
    population = Population(preference, False, members[0])
    for outcome, (member, n) in enumerate(zip(members, episodes, strict=True)):
        population.record(member, [EpisodeResult(outcome) for _ in range(n)])
    return population, members


def lanes_of(envs, steps):
    stats = RunningStats(envs[0].observation_space)
    return Lanes(Stream(envs, preference=max), stats, steps, steps, np.random.default_rng(0))


@either_form
def test_the_weights_are_the_equilibrium_and_the_reward_is_the_margin_over_it(preference):
    population, members = population_of(preference, [9] * 4)
    rng = np.random.default_rng(0)
    assert_allclose(list(population.weights.values()), [1 / 2, 1 / 3, 1 / 6, 0], atol=1e-9)
    assert population.record(Member({}, is_greedy=True), [EpisodeResult(3)] * 9) == pytest.approx(
        -7 / 6
    )
    reward = population.payoffs.reward(dict(zip(members, [0.5, 0.5, 0, 0], strict=True)), rng)
    paid = [reward([EpisodeResult(outcome) for _ in range(50)]).mean() for outcome in range(4)]
    assert_allclose(np.divide(paid, abs(paid[0])), [1, -1, -1, -3], atol=0.05)
    assert 0.3 < np.abs(paid).max() < 1.01


@either_form
def test_further_episodes_go_to_the_member_with_the_fewest_for_its_weight(preference):
    episodes = [900, 400, 300, 100]
    population, members = population_of(preference, episodes)
    assert population.least_known(np.random.default_rng(0)) is members[1]


def test_a_leader_with_few_episodes_is_tried_again_before_those_that_it_leads():
    population, members = population_of(ssbrl.Preference.dominance([0, 1]), [5, 3])
    population.record(members[0], [EpisodeResult(1)])
    population.record(members[1], [EpisodeResult(0)] * 2)
    rng = np.random.default_rng(0)
    assert all(population.least_known(rng) is members[1] for _ in range(100))


def test_the_member_that_is_kept_outlasts_a_crowd_of_better_ones():
    population, [worst, next_worst] = population_of(lambda x, y: x - y, [4, 4])
    population.kept = worst
    for outcome in range(2, 12):
        population.record(Member({}, is_greedy=True), [EpisodeResult(outcome) for _ in range(4)])
    assert worst in population.weights
    assert next_worst not in population.weights


class Countdown(gym.Env):
    """An episode's outcome is its length, which is the same for all of one env's episodes."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.left = self.length
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, 0.0, not self.left, False, {"outcome": self.length}


def test_an_evaluation_cut_short_does_not_favour_short_episodes():
    lanes = lanes_of([Countdown(length) for length in (2, 50, 1, 1)], 40)
    blank = {"scaling": (0, 1), "layers": [(np.zeros((1, 2)), np.zeros(2), "Identity")]}
    member = Member(Network(**blank), is_greedy=True)
    assert finished(lanes.evaluate(member, 0, 40)) == [EpisodeResult(2, length=2)]
    assert lanes.left == 0


def test_features_are_standardised_by_all_that_were_seen():
    stats = RunningStats(gym.spaces.Box(-np.inf, np.inf, (2,)))
    features = np.random.default_rng(0).normal([5, -1], [3, 0.1], (100, 2))
    for batch in np.split(features, [1, 30]):
        stats.note_observations(batch)
    assert_allclose(stats.scaling(), [features.mean(axis=0), features.std(axis=0)])


@pytest.mark.parametrize("activation", [torch.nn.ReLU, torch.nn.GELU])
@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC", "TD3"])
def test_a_snapshot_acts_as_the_network_that_it_was_taken_of(algorithm, activation):
    name = "ssbrl/IntransitiveGrid-v0" if algorithm == "DQN" else "ssbrl/Investment-v0"
    lanes = lanes_of([gym.make(name) for _ in range(8)], 1_000)
    oracle = NeuralOracle(algorithm, {"policy_kwargs": {"activation_fn": activation}}, lanes, {})
    finished(oracle.respond(lambda endings: np.ones(len(endings)), iter(()), 1))
    network, space = oracle.snapshots()[0].network, lanes.observation_space
    assert isinstance(network, Network) == (activation is torch.nn.ReLU)
    space.seed(0)
    observations = np.array([space.sample() for _ in range(20)])
    inputs = inputs_of(space, network.saved["scaling"], observations)
    expected, _ = oracle._model.predict(inputs, deterministic=True)
    scores = network.scores(space, observations)
    assert_allclose(
        scores.argmax(axis=1) if lanes.actions else scores.clip(-1, 1), expected, 0, 1e-5
    )


def test_a_functions_bias_for_the_first_position_cancels_though_it_is_asked_one_way():
    asked = []

    def compare(x, y):
        asked.append((x, y))
        return 7 + np.sign(x[0] - y[0])

    payoffs, rng = SampledPayoffs(compare), np.random.default_rng(0)
    weak, strong = members = [Member({}, is_greedy=True) for _ in range(2)]
    payoffs.record(weak, [EpisodeResult([0]) for _ in range(30)])
    payoffs.record(strong, [EpisodeResult([1]) for _ in range(10)])
    assert_allclose(payoffs.payoff_table(members), [[0, -1], [1, 0]])
    assert_allclose(payoffs.payoff_table(members[::-1]), [[0, 1], [-1, 0]])
    assert len(asked) == 2 * 10
    paid = payoffs.reward({weak: 0.5, strong: 0.5}, rng)(
        [EpisodeResult([x]) for x in (-1, 0, 1, 2)]
    )
    assert_allclose(paid / paid[-1], [-1, -0.5, 0.5, 1])
    assert len(asked) == 2 * 10 + 6 * 4


def test_rivals_are_drawn_evenly_from_weak_to_strong_and_from_one_start():
    member, strengths = Member({}, is_greedy=True), np.random.default_rng(0).permutation(60)
    endings = [EpisodeResult(x, start, x, 1) for x in strengths for start in (0, 1)]
    rivals = Rivals({member: 1}, {member: endings}).rivals(1, 6, np.random.default_rng(0))
    assert [(each.start, each.outcome // 10) for each in rivals] == [(1, k) for k in range(6)]
