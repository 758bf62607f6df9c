"""The `predict` contract of tabular and mixture policies."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl import MixturePolicy, TabularPolicy, evaluate
from ssbrl.policies import as_policy
from ssbrl.spaces import Names

TABLE = np.array([[0.2, 0.8, 0.0], [0.0, 0.0, 1.0]])


def mixture(**spaces):
    members = [TabularPolicy(np.eye(3)[[action, 2]], **spaces) for action in (0, 1)]
    return MixturePolicy(members, [0.2, 0.8])


def tabular(**spaces):
    return TabularPolicy(TABLE, **spaces)


either = pytest.mark.parametrize("build", [tabular, mixture])


@either
def test_it_samples_even_when_asked_to_be_deterministic(build):
    actions, _ = build().seed(0).predict(np.zeros(5_000, dtype=int), None, None, True)
    assert_allclose(np.bincount(actions, minlength=3) / 5_000, TABLE[0], atol=0.02)
    assert set(build().greedy().predict(np.zeros(50, dtype=int))[0]) == {1}


@either
@pytest.mark.parametrize("observation", [np.int64(0), np.array(0), np.array([0]), np.uint8(0), 0.0])
def test_every_form_of_an_observation_gives_the_same_draws(build, observation):
    plain, other = build().seed(0), build().seed(0)
    for _ in range(20):
        action, _ = other.predict(observation)
        assert action.shape == np.shape(observation)
        assert action.item() == plain.predict(0)[0]


@either
@pytest.mark.parametrize(
    ("space", "second", "batch"),
    [
        (spaces.Discrete(2, start=-5), -4, np.array([-4, -4])),
        (spaces.MultiDiscrete([1, 2]), np.array([0, 1]), np.array([[0, 1]] * 2)),
        (
            spaces.Tuple([spaces.Discrete(1), spaces.Discrete(2)]),
            (0, 1),
            (np.zeros(2, int), np.ones(2, int)),
        ),
        (spaces.Dict(x=spaces.Discrete(2)), {"x": 1}, {"x": np.array([1, 1])}),
        (Names(["dry", "wet"]), "wet", ["wet", "wet"]),
    ],
)
def test_it_speaks_its_own_spaces(build, space, second, batch):
    for acted, last in ((spaces.Discrete(3, start=10), 12), (Names("abc"), "c")):
        policy = build(observation_space=space, action_space=acted)
        assert policy.predict(second)[0] == last
        assert policy.predict(batch)[0].tolist() == [last, last]
    assert tabular(observation_space=space).index(second) == 1


@either
def test_a_masked_action_is_never_taken(build):
    policy = build().seed(0)
    assert {policy.predict(0, action_masks=[1, 0, 0])[0] for _ in range(20)} == {0}
    actions, _ = policy.predict([1] * 40, action_masks=np.int8([[1, 1, 0], [0, 1, 0]] * 20))
    assert (set(actions[::2]), set(actions[1::2])) == ({0, 1}, {1})


def test_a_mixture_redraws_only_where_an_episode_starts():
    policy, zeros, starts = mixture().seed(0), np.zeros(1_000, dtype=int), np.arange(1_000) % 2 == 0
    actions, state = policy.predict(zeros, zeros, starts)
    assert_array_equal(actions, state)
    assert not state[~starts].any()
    assert state[starts].mean() == pytest.approx(0.8, abs=0.06)
    assert_array_equal(policy.predict(zeros, state)[0], state)
    assert policy.predict(zeros, zeros, True)[1].any()
    assert {policy.predict(0, 0, np.array([False]))[0] for _ in range(20)} == {0}


def test_a_table_is_copied_and_labelled():
    table = TABLE.copy()
    policy = TabularPolicy(
        table, observation_space=Names(["dry", "wet"]), action_space=Names("abc")
    )
    table[:] = policy.distribution("dry")[:] = 0
    assert policy.to_frame().loc["dry", "b"] == 0.8


@either
@pytest.mark.parametrize(
    ("observation", "masks", "message"),
    [
        *((bad, None, "Unknown observation") for bad in (2, -1, 0.5, np.inf, "a", None, [0, 2])),
        (0, [1, 1], "each of 3 actions"),
        (0, [0, 0, 0], "at least one"),
        ([0, 0], np.ones((3, 3)), "a row for each observation"),
    ],
)
def test_a_bad_call_is_refused_by_name(build, observation, masks, message):
    with pytest.raises(ValueError, match=message):
        build().predict(observation, action_masks=masks)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: TabularPolicy([[0.5, 0.6]]), "sum to 1"),
        (lambda: TabularPolicy([[-1, 2]]), "negative"),
        (lambda: TabularPolicy([0.5, 0.5]), "2 dimension"),
        (lambda: TabularPolicy(np.zeros((0, 2))), "empty"),
        (lambda: tabular(observation_space=spaces.Discrete(3)), r"\(3, 3\).*\(2, 3\)"),
        (lambda: tabular(observation_space=spaces.Box(0, 1)), "must be finite"),
        (lambda: MixturePolicy([tabular()], [0.5, 0.5]), "each of 1 members"),
        (lambda: MixturePolicy([tabular()], [2]), "sum to 1"),
        (lambda: MixturePolicy([TABLE], [1]), "ssbrl policies"),
        (
            lambda: MixturePolicy([tabular(), TabularPolicy([[1]])], [0.5, 0.5]),
            "share their actions",
        ),
    ],
)
def test_a_bad_policy_is_refused_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        build()


class Predictor:
    def predict(self, observation):
        return 0, None


@pytest.mark.parametrize("policy", [[[1, 0]] * 8, TabularPolicy([[1, 0]] * 8), Predictor()])
def test_an_agent_may_hand_out_any_kind_of_policy(policy):
    dice = gym.make("ssbrl/GardnerDice-v0")
    found = evaluate(dice, SimpleNamespace(policy=policy), episodes=60, seed=0)
    assert np.flatnonzero(found.distribution).tolist() == [0, 3]


def test_a_predictor_is_handed_its_state_until_the_episode_ends():
    seen = []

    class Counter:
        def predict(self, observation, state, episode_start):
            seen.append((state, episode_start.item()))
            return 1, (state or 0) + 1

    evaluate(gym.make("ssbrl/GardnerDice-v0"), Counter(), episodes=2)
    assert seen == [(None, True), (1, False)] * 2


def test_a_predictor_may_reuse_its_array_and_write_into_the_observation():
    class Reusing:
        action = np.zeros(1)

        def predict(self, observation):
            observation += 1
            self.action[:] = observation[0]
            return self.action, None

    policy = as_policy(Reusing(), gym.make("ssbrl/Investment-v0"), 0)
    observations = np.array([[0.0, 0.0], [-2.0, 0.0]])
    assert_array_equal([policy.predict(each)[0] for each in observations], [[1], [-1]])
    assert_array_equal(observations[:, 0], [0, -2])


def test_rows_bear_the_names_of_a_models_states():
    def step(state, action):
        return [(1, ssbrl.End("won") if action == (state == "wet") else ssbrl.End("lost"), 0)]

    winning = ssbrl.Preference.dominance([0, 1], labels=["lost", "won"])
    model = ssbrl.OutcomeMDP.from_step({"dry": 0.5, "wet": 0.5}, step, 2, winning)
    ssbrl.train(agent := ssbrl.SSBQLearning(env := ssbrl.ModelEnv(model)), env, steps=500, seed=0)
    for policy in (ssbrl.solve(model).policy, agent.policy.greedy()):
        frame = policy.to_frame()
        assert frame.index.tolist() == ["dry", "wet", "lost", "won"]
        assert frame.loc["dry", 0] == frame.loc["wet", 1] == pytest.approx(1)


def test_a_solution_in_the_second_seat_plays_the_second_players_policy():
    env = gym.make("ssbrl/GarnetMG-v0")
    solution = ssbrl.solve(env)
    assert ssbrl.exploitability(env, solution.policy, player=1) > 0.01
    assert ssbrl.exploitability(env, solution, player=1) < 1e-6
    reply = ssbrl.solve(ssbrl.AgainstOpponent(env, None, player=1))
    assert_allclose(as_policy(reply, env, 1).probabilities, reply.policy.probabilities)


@pytest.mark.parametrize("name", ["worn", frozenset("ab"), ("worn", 2), (1, 0)])
def test_a_states_name_is_refused_with_the_way_to_its_number(name, tmp_path):
    model = ssbrl.MarkovGame.from_step("new", lambda state, action: [(1, name, action)], 2, 0.9)
    ssbrl.save(policy := ssbrl.solve(model).policy, tmp_path / "policy")
    # A file keeps no names, so there (1, 0) is a batch of two.
    for each in [policy] if name == (1, 0) else [policy, ssbrl.load(tmp_path / "policy")]:
        with pytest.raises(ValueError, match=r"model.states.index\(name\)"):
            each.predict(name)
        assert each.predict(model.states.index(name))[0] == 1


def test_a_function_is_measured_as_the_table_that_it_stands_for():
    env = gym.make("ssbrl/GarnetMG-v0", states=9)
    table = np.eye(2)[np.arange(9) % 3 // 2]
    for player in (0, 1):
        exact = ssbrl.exploitability(env, lambda state: state % 3 == 2, player=player)
        assert exact == ssbrl.exploitability(env, table, player=player)
    with pytest.raises(ValueError, match="different actions for one observation"):
        ssbrl.exploitability(env, lambda state: env.np_random.integers(2))
    with pytest.raises(ValueError, match="must return one action in Discrete.2.*'up' for 0"):
        ssbrl.exploitability(env, lambda state: "up")


def test_a_function_plays_among_continuous_observations_and_actions():
    def lean(observation):
        return int(3 * observation[2] + observation[3] > 0)

    cart = gym.make("CartPole-v1")
    assert evaluate(cart, lean, episodes=2, seed=0).length.mean > 200
    assert as_policy(lean, cart, 0).predict(np.eye(4))[0].tolist() == [0, 0, 1, 1]
    market = gym.make("ssbrl/Investment-v0")
    assert evaluate(market, lambda _: np.float32([-1]), episodes=3).reward.mean == 0


def test_what_a_policy_was_learnt_from_follows_it(tmp_path):
    member = tabular()
    member.learnt_from, member.reads_own_view = ("a log",), True
    mixed = MixturePolicy([member, tabular()], [0.1, 0.9])
    ssbrl.save(mixed.greedy(), tmp_path / "policy")
    moved = member.adapted(Names("ab"), Names("xyz"), None)
    for policy in (member.greedy(), moved, mixed, ssbrl.load(tmp_path / "policy")):
        assert (policy.learnt_from, policy.reads_own_view) == (("a log",), True)
    assert mixed.members[1].learnt_from == ()
