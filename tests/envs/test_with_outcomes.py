import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_equal

import ssbrl
from ssbrl import End, MarkovGame, Preference, WithOutcomes
from ssbrl.models import unrolling

ENDINGS = ["hole", "time-out", "goal"]
RANKED = Preference.dominance([0, 1, 2], labels=ENDINGS)
NO_YES = Preference.dominance([0, 1])


def ending(episode):
    return "time-out" if episode.truncated else "goal" if episode.observation == 15 else "hole"


def lake(outcome=ending, preference=RANKED, **options):
    return WithOutcomes(gym.make("FrozenLake-v1"), outcome, preference, **options)


def paying(*rewards):
    """An endless env of one state, whose one action pays any of the rewards."""
    entries = [(1 / len(rewards), 0, reward) for reward in rewards]
    return ssbrl.ModelEnv(MarkovGame.from_step(0, lambda *_: entries, 1, 0.9))


class Constant(gym.Env):
    action_space = spaces.Discrete(1)

    def __init__(self, space, observation):
        self.observation_space, self.observation = space, observation

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, 2.0, False, False, {}


def assert_model_matches_play(env, policy):
    estimate = ssbrl.evaluate(env, policy, episodes=400, seed=0, confidence=0.9999)
    exact = ssbrl.outcome_distribution(env, policy)
    for chance, interval in zip(exact, estimate.chances.values(), strict=True):
        assert interval.low - 1e-12 <= chance <= interval.high + 1e-12


def test_frozen_lake_has_its_known_optima():
    goal = lake(preference=Preference.dominance([0, 0, 1], labels=ENDINGS), observe=("time",))
    assert ssbrl.solve(goal).outcomes[2] == pytest.approx(0.744190, abs=1e-6)
    env = lake(observe="time")
    solution = ssbrl.solve(env)
    assert_allclose(solution.outcomes, [0.166610, 0.090691, 0.742700], atol=1e-6)
    assert_model_matches_play(env, solution.policy)


def test_hidden_time_stops_solve_but_not_the_measures():
    env, stationary = (
        lake(horizon=30),
        ssbrl.solve(ssbrl.model_of(gym.make("FrozenLake-v1"), discount=0.99)),
    )
    with pytest.raises(ValueError, match="observe"):
        ssbrl.solve(env)
    assert_model_matches_play(env, stationary.policy)
    p, response = (
        ssbrl.outcome_distribution(env, stationary.policy),
        ssbrl.best_response(env, stationary.policy),
    )
    loss = ssbrl.exploitability(lake(horizon=30, observe="time"), p)
    assert ssbrl.exploitability(env, stationary.policy) == pytest.approx(loss)
    assert RANKED(ssbrl.outcome_distribution(env, response), p) == pytest.approx(loss)
    with pytest.raises(ValueError, match="measured but not played"):
        response.predict(0)


@pytest.mark.parametrize(("horizon", "outcome"), [(5, "time-out"), (6, "goal")])
def test_a_time_out_is_a_termination_unless_the_last_step_ends_anyway(horizon, outcome):
    env = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=horizon)
    env = WithOutcomes(env, ending, RANKED, observe="time")
    env.reset()
    steps = [env.step(action) for action in [1, 1, 2, 1, 2, 2][:horizon]]
    assert [step[2:4] for step in steps] == [(False, False)] * (horizon - 1) + [(True, False)]
    assert ["outcome" in step[4] for step in steps].count(True) == 1
    assert ENDINGS[steps[-1][4]["outcome"]] == outcome
    assert steps[-1][0] in env.observation_space
    assert ssbrl.solve(env).outcomes[ENDINGS.index(outcome)] == 1


def test_observing_the_return_finds_the_best_chance_of_a_target():
    def step(_, action):
        return [(0.5, 0, 0), (0.5, 0, 3)] if action else [(1, 0, 1)]

    inner = ssbrl.ModelEnv(MarkovGame.from_step(0, step, 2, 0.9))
    options = {"observe": ("return", "time"), "horizon": 2, "returns": [3, 0, 1]}
    env = WithOutcomes(inner, lambda episode: episode.total_reward >= 2.5, NO_YES, **options)
    assert env.observation_space == spaces.MultiDiscrete([1, 3, 3])
    solution = ssbrl.solve(env)
    assert solution.outcomes[1] == pytest.approx(0.75)
    assert solution.policy.predict(np.array([0, 1, 1]))[0] == 1
    assert_model_matches_play(env, solution.policy)


@pytest.mark.parametrize(
    ("reward", "steps", "total"),
    [(1 / 3, 3, 1), (0.1, 3, 0.3), (1 / 7, 70, 10), (123456789012, 3, 370370367036)],
)
def test_rounding_does_not_build_up_in_the_return(reward, steps, total):
    options = {"observe": "return", "horizon": steps, "returns": reward * np.arange(steps)}
    env = WithOutcomes(
        paying(reward), lambda episode: episode.total_reward == total, NO_YES, **options
    )
    assert ssbrl.outcome_distribution(env, None)[1] == 1
    assert ssbrl.evaluate(env, None, episodes=2).outcomes == [1, 1]


def test_float32_rewards_find_their_listed_totals():
    options = {"observe": "return", "horizon": 3, "returns": [0, 0.1, 0.2, 0.3]}
    env = WithOutcomes(paying(np.float32(0.1)), lambda _: 0, NO_YES, **options)
    assert [env.reset()[0][1], *(env.step(0)[0][1] for _ in range(3))] == [0, 1, 2, 3]


@pytest.mark.parametrize("chunk", [1, 200_000])
def test_the_same_total_in_another_order_is_one_state(chunk, monkeypatch):
    monkeypatch.setattr(unrolling, "_CHUNK_ENTRIES", chunk)
    env = WithOutcomes(paying(0.1, 0.2, 0.3), lambda e: e.total_reward <= 0.6, NO_YES, horizon=5)
    assert ssbrl.model_of(env).n_states == 1 + 3 + 5 + 7 + 9
    assert ssbrl.outcome_distribution(env, None)[1] == pytest.approx(6 / 3**5)


def test_an_outcome_function_that_catches_errors_still_gets_a_true_model():
    def guarded(episode):
        try:
            return episode.total_reward > 0
        except Exception:
            return 0

    assert (
        ssbrl.outcome_distribution(WithOutcomes(paying(1), guarded, NO_YES, horizon=2), None)[1]
        == 1
    )


@pytest.mark.parametrize(
    ("name", "horizon", "chance"),
    [("CliffWalking-v1", 12, 0), ("CliffWalking-v1", 13, 1), ("Taxi-v4", 18, 1)],
)
def test_other_toy_text_envs_are_solved_against_a_deadline(name, horizon, chance):
    env = WithOutcomes(
        gym.make(name), lambda e: e.terminated, NO_YES, observe="time", horizon=horizon
    )
    solution = ssbrl.solve(env)
    assert solution.outcomes[1] == pytest.approx(chance)
    assert set(ssbrl.evaluate(env, solution.policy, episodes=20, seed=0).outcomes) == {chance}


def test_a_built_in_domain_can_be_given_other_outcomes():
    env = WithOutcomes(gym.make("ssbrl/GardnerDice-v0"), lambda e: e.total_reward >= 5, NO_YES)
    assert_allclose(ssbrl.solve(env).outcomes, [0.5, 0.5])


def test_a_cyclic_env_that_always_ends_needs_no_horizon():
    game = MarkovGame.from_step(0, lambda *_: [(0.5, 0), (0.5, End())], 1, 0.9)
    assert ssbrl.model_of(WithOutcomes(ssbrl.ModelEnv(game), lambda _: 1, NO_YES)).n_states == 1
    env = WithOutcomes(ssbrl.ModelEnv(game), lambda e: e.length == 2, NO_YES, horizon=4)
    assert ssbrl.outcome_distribution(env, None)[1] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("space", "inner", "shown"),
    [
        (spaces.Discrete(3, start=-1), -1, [-1, 1, 2]),
        (spaces.MultiDiscrete([2, 3], start=[5, 0]), np.array([6, 2]), [6, 2, 1, 2]),
        (
            spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)]),
            (1, np.int8([0, 1])),
            [1, 0, 1, 1, 2],
        ),
        (spaces.Box(0, 9, (2, 1)), np.float32([[7], [8]]), [7, 8, 1, 2]),
        (spaces.Box(0, 255, (1,), np.uint8), np.uint8([7]), [7, 1, 2]),
        (spaces.Dict(x=spaces.Discrete(2)), {"x": 1}, {"x": 1, "time": 1, "return": 2}),
    ],
)
def test_time_and_return_extend_every_kind_of_space(space, inner, shown):
    needs_list = not isinstance(space, spaces.Box | spaces.Dict)
    for returns in [[0, 1, 2, 4]] + [None] * (not needs_list):
        options = {"observe": ("time", "return"), "horizon": 2, "returns": returns}
        env = WithOutcomes(Constant(space, inner), lambda _: 0, NO_YES, **options)
        seen = [env.reset()[0], env.step(0)[0], env.step(0)[0]]
        assert all(observation in env.observation_space for observation in seen)
        assert_equal(seen[1], shown)


@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
def test_the_wrapped_env_passes_both_checkers_and_is_rebuilt_from_its_spec():
    from stable_baselines3.common import env_checker

    env = lake(observe="time")
    check_env(env, skip_render_check=True)
    env_checker.check_env(env)
    assert gym.make(env.spec).observation_space == env.observation_space


def test_blackjack_is_played_by_a_table_over_tuples():
    results = Preference.dominance([-1, 0, 1], labels=[-1, 0, 1])
    env = WithOutcomes(gym.make("Blackjack-v1"), lambda episode: episode.total_reward, results)
    hits = np.repeat(np.arange(32) < 17, 11 * 2).astype(int)
    policy = ssbrl.TabularPolicy(np.eye(2)[hits], observation_space=env.observation_space)
    assert ssbrl.compare(env, policy, None, episodes=500, seed=0).margin.low > 0


def test_a_recorded_trajectory_is_safe_from_an_env_that_reuses_its_array():
    inner = Constant(spaces.Box(0, 9, (1,)), np.float32([0]))
    env = WithOutcomes(inner, lambda episode: episode, lambda x, y: 0, horizon=2, record=True)
    for _ in range(2):
        inner.observation[:] = 0
        env.reset()
        for inner.observation[:] in (1, 2):
            episode = env.step(0)[4].get("outcome")
        assert_equal([tuple(step) for step in episode.trajectory], [(0, 0, 2, 1), (1, 0, 2, 2)])
        assert (episode.length, episode.total_reward, episode.truncated, episode.info) == (
            2,
            4,
            True,
            {},
        )


def test_a_comparator_judges_any_outcome():
    env = WithOutcomes(
        gym.make("CartPole-v1"), lambda e: {"steps": e.length}, lambda x, y: x["steps"] - y["steps"]
    )

    class Left:
        def predict(self, observation):
            return 0, None

    assert ssbrl.compare(env, None, Left(), episodes=50, seed=0).margin.low > 5


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lake(lambda episode: episode.info["prob"]), "episode.info"),
        (lambda: lake(record=True), "record=True"),
        (lambda: lake(preference=lambda x, y: np.random.default_rng().random()), "two answers"),
        (lambda: lake(lambda episode: {episode.observation}, lambda x, y: 0), "hashable"),
        (lambda: WithOutcomes(lake(), ending, RANKED), "inside another"),
        (lambda: WithOutcomes(gym.make("CliffWalking-v1"), ending, RANKED), "for ever.*horizon"),
        (lambda: WithOutcomes(paying(1), ending, RANKED, horizon=10**9), "max_states"),
    ],
)
def test_what_has_no_model_says_why(build, message):
    with pytest.raises(ssbrl.NoModelError, match=message):
        ssbrl.model_of(build())


def test_unrolling_stops_at_the_limits_on_states_and_transitions(monkeypatch):
    with pytest.raises(ssbrl.NoModelError, match="max_states = 500 "):
        ssbrl.model_of(lake(), max_states=500)
    monkeypatch.setattr(unrolling, "MAX_STATES", 1)
    env = WithOutcomes(paying(*range(200)), lambda _: 0, NO_YES, horizon=10)
    with pytest.raises(ssbrl.NoModelError, match="1,000 transitions"):
        ssbrl.model_of(env, max_states=10)
    assert ssbrl.model_of(env, max_states=20).n_states == 10


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lake("goal"), "function of an Episode"),
        (lambda: lake(lambda _: "lake"), "'lake' is not among"),
        (lambda: lake(lambda episode: episode.trajectory), "record=True"),
        (lambda: lake(preference=[[0]]), "must be a Preference"),
        (lambda: lake(observe="clock"), "'time', 'return'"),
        (lambda: lake(observe=True), "observe must be a list"),
        (lambda: lake(observe="return"), "needs returns="),
        (lambda: lake(observe="return", returns=3), "returns must be a list"),
        (lambda: lake(observe="return", returns=[]), "empty"),
        (lambda: lake(observe="return", returns=[1]), "reached 0.*not among returns"),
        (lambda: lake(horizon=0), "horizon"),
        (lambda: lake(same_start="yes"), "same_start"),
        (lambda: lake(lambda _: np.nan, lambda x, y: 0), "cannot be NaN"),
        (lambda: lake(horizon=101), "time limit of 100"),
        (lambda: WithOutcomes(paying(1), ending, RANKED, observe="time"), "needs a horizon"),
        (lambda: WithOutcomes(gym.make("ssbrl/GarnetMG-v0"), ending, RANKED), "AgainstOpponent"),
        (lambda: WithOutcomes(gym.make_vec("CartPole-v1", 2), ending, RANKED), "vector env"),
        (lambda: gym.wrappers.TimeLimit(lake(), 1), "outside any TimeLimit"),
        (
            lambda: WithOutcomes(Constant(spaces.Text(3), "a"), ending, RANKED, observe="return"),
            "cannot extend",
        ),
    ],
)
def test_bad_input_is_refused_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        ssbrl.evaluate(build(), None, episodes=2, seed=0)


def test_the_inner_start_is_kept_and_the_inner_discount_is_not():
    game = MarkovGame.from_step({0: 0.2, 1: 0.8}, lambda state, _: [(1, End(), state)], 1, 0.9)
    env = WithOutcomes(ssbrl.ModelEnv(game), lambda episode: episode.total_reward, NO_YES)
    assert_allclose(ssbrl.outcome_distribution(env, None), [0.2, 0.8])
    assert env.get_wrapper_attr("discount") is None
