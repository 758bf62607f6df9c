"""WithOutcomes with shared starts, vector rewards, judges and vector envs."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_equal

import ssbrl
from ssbrl import End, MarkovGame, Preference, WithOutcomes
from ssbrl.envs.vector_env import ModelVectorEnv
from ssbrl.interaction.signature import signature_of
from tests.envs.test_with_outcomes import (
    ENDINGS,
    NO_YES,
    Constant,
    assert_model_matches_play,
    lake,
)


def clinic(**options):
    """A mild case ends at rank 2. A severe one ends at 1 under A, and at 0 or 4 under B.

    Both pass through one ward, where the treatment is chosen, and where they look alike.
    """

    def step(state, action):
        return (
            [(1, "ward", state == "mild")]
            if state != "ward"
            else [(0.6, End(), 2 + action), (0.4, End(), 2 + 2 * action)]
        )

    def rank(episode):
        return 2 if episode.start == 0 else {2: 1, 3: 0, 4: 4}[episode.total_reward]

    game = MarkovGame.from_step({"mild": 0.5, "severe": 0.5}, step, 2, 1.0)
    return WithOutcomes(ssbrl.ModelEnv(game), rank, Preference.dominance(range(5)), **options)


def test_comparing_like_with_like_changes_the_best_treatment():
    severe_in_the_ward = np.array([2, 1])
    for same_start, treatment in (False, 1), (True, 0):
        env = clinic(observe="start", same_start=same_start)
        solution = ssbrl.solve(env)
        assert solution.policy.predict(severe_in_the_ward)[0] == treatment
        assert_model_matches_play(env, solution.policy)
    always_b = np.tile([0, 1], (9, 1))
    assert ssbrl.exploitability(env, always_b) == pytest.approx(0.5 * 0.2)
    with pytest.raises(ValueError, match="start"):
        ssbrl.solve(clinic(same_start=True))


def test_the_envs_of_a_model_keep_its_starts_apart_too():
    for same_start in (False, True):
        env = ssbrl.ModelEnv(ssbrl.model_of(clinic(observe="start", same_start=same_start)))
        assert (
            env.same_start
            is ModelVectorEnv(ssbrl.ModelEnv, 2, model=env.model).same_start
            is same_start
        )
    with pytest.raises(ValueError, match="same_start"):
        ssbrl.SSBReward(env)


@pytest.mark.parametrize(
    ("space", "first", "second", "shown"),
    [
        (spaces.Discrete(3, start=-1), -1, 1, [1, 1, -1]),
        (spaces.MultiDiscrete([2, 3]), np.array([1, 2]), np.array([0, 1]), [0, 1, 1, 1, 2]),
        (spaces.Tuple([spaces.Discrete(2)] * 2), (1, 0), (0, 1), [0, 1, 1, 1, 0]),
        (spaces.Box(0, 9, (2, 1)), np.float32([[7], [8]]), np.float32([[3], [4]]), [3, 4, 1, 7, 8]),
        (spaces.Dict(x=spaces.Discrete(3)), {"x": 2}, {"x": 0}, {"x": 0, "time": 1, "start_x": 2}),
    ],
)
def test_the_start_extends_every_kind_of_space(space, first, second, shown):
    inner = Constant(space, first)
    env = WithOutcomes(inner, lambda _: 0, NO_YES, observe=("start", "time"), horizon=2)
    assert env.reset()[0] in env.observation_space
    inner.observation = second
    observation = env.step(0)[0]
    assert observation in env.observation_space
    assert_equal(observation, shown)


def test_an_outcome_is_safe_from_an_env_that_reuses_its_arrays():
    inner = Constant(spaces.Box(0, 9, (1,)), np.float32([1]))
    inner.step = lambda _: (inner.observation, 0, True, False, {"seen": inner.observation})
    env = WithOutcomes(inner, lambda e: (e, {"own": inner.observation}), lambda x, y: 0)
    env.reset()
    inner.observation[:] = 2
    episode, rest = env.step(0)[4]["outcome"]
    inner.observation[:] = 3
    assert_equal(
        [episode.start, episode.observation, episode.info["seen"], rest["own"]],
        [[1], [2], [2], [2]],
    )


def earning(*rewards, space=None, **attributes):
    """An env that pays these rewards in turn."""
    env, left = Constant(spaces.Discrete(1), 0), iter(rewards)
    if space is not None:
        env = Constant(space, space.sample())
    env.step = lambda _: (env.observation, next(left), False, False, {})
    vars(env).update(attributes)
    return env


@pytest.mark.parametrize("rewards", [(1, np.nan), (np.inf, -np.inf), ([1, 1], [0, np.nan])])
def test_a_return_of_nan_is_refused_at_its_step(rewards):
    env = WithOutcomes(earning(*rewards), lambda _: 0, NO_YES, horizon=5)
    env.reset()
    env.step(0)
    with pytest.raises(ValueError, match="NaN.*step 2"):
        env.step(0)


def test_vector_rewards_add_up_to_a_vector():
    inner = earning(np.array([0.1, -1]), [0.2, -1])
    options = {"observe": "return", "returns": [(0, 0), (0.3, -2), (0.1, -1)], "horizon": 2}
    env = WithOutcomes(inner, lambda e: e.total_reward, lambda x, y: 0, **options)
    assert env.reset()[0][1] == 0
    first, last = env.step(0), env.step(0)
    assert (first[0][1], first[1], last[0][1]) == (2, -0.9, 1)
    assert last[4]["outcome"].tolist() == [0.3, -2]


def test_a_vector_return_is_shown_by_the_size_of_the_reward_space():
    box, options = spaces.Box(0, 0.5, (1,)), {"observe": "return", "horizon": 2}
    inner = earning([1, 2], space=box, reward_space=spaces.Box(0, 2, (2,)))
    env = WithOutcomes(inner, lambda _: 0, NO_YES, **options)
    assert [env.reset()[0][1:].tolist(), env.step(0)[0][1:].tolist()] == [[0, 0], [1, 2]]
    env = WithOutcomes(earning([1, 2], space=box), lambda _: 0, NO_YES, **options)
    env.reset()
    with pytest.raises(ValueError, match="reward_space"):
        env.step(0)


def test_a_judge_is_read_but_never_asked():
    judge = ssbrl.Judge(lambda x, y: ENDINGS.index(x) - ENDINGS.index(y), labels=ENDINGS, budget=30)
    env = lake(preference=judge, horizon=8, observe="time")
    paid = ssbrl.SSBReward(env, rival=[1, 0, 0])

    def dawdle():
        paid.reset(seed=0)
        *_, (_, reward, _, _, info) = [paid.step(3) for _ in range(8)]
        return ENDINGS[info["outcome"]], reward

    assert dawdle() == ("time-out", 0)
    assert ssbrl.exploitability(env, None) == 0
    assert_model_matches_play(env, None)
    assert env.preference is judge and judge.asked == 0

    judge.spend_on_pairs([0, 0, 1], [1, 2, 2])
    paid.set_rival([1, 0, 0])
    assert dawdle() == ("time-out", judge("time-out", "hole"))
    known = lake(preference=judge.preference, horizon=8, observe="time")
    assert ssbrl.exploitability(env, None) == ssbrl.exploitability(known, None) > 0.3
    assert judge.asked == 30


def test_a_judge_with_features_takes_any_outcome_and_has_no_model():
    judge = ssbrl.Judge(lambda x, y: pytest.fail("it asked"), features=lambda x: [x["steps"]])
    env = lake(lambda episode: {"steps": episode.length}, judge, horizon=1)
    assert ssbrl.evaluate(env, None, episodes=2).outcomes == [{"steps": 1}] * 2
    for use in (ssbrl.model_of, ssbrl.SSBReward):
        with pytest.raises(ValueError, match="listed"):
            use(env)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_lambda_preference_is_read_from_an_async_vector_env():
    envs = gym.vector.AsyncVectorEnv([lambda: lake(lambda e: e.length, lambda x, y: x - y)] * 2)
    with closing(envs):
        agent = ssbrl.QLearning(envs)
        assert ssbrl.train(agent, envs, steps=200, seed=0)["steps"][-1] == 200
        assert signature_of(envs).preference(5, 3) == 2


def test_copies_whose_labels_are_in_other_orders_are_refused():
    backwards = Preference.dominance([2, 1, 0], labels=ENDINGS[::-1])
    with pytest.raises(ValueError, match="same order"):
        ssbrl.SSBQLearning(gym.vector.SyncVectorEnv([lake, lambda: lake(preference=backwards)]))
