"""`challenge`, with the model hidden, against exact best responses."""

import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import ssbrl

QUICK = {"steps": 2_000, "episodes": 1_000, "confidence": 0.999, "seed": 0}


class Hidden(gym.Wrapper):
    """A wrapper of the user's hides the model. This one counts its steps."""

    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


class Doors(gym.Env):
    """One step. The start is a number, and the reward is that or its opposite."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start = self.draw()
        return self.start, {}

    def draw(self):
        return int(self.np_random.integers(2))

    def step(self, action):
        return self.start, float(action == (np.sum(self.start) > 0)), True, False, {}


class WideDoors(Doors):
    observation_space = spaces.Box(-1, 1, (1,))

    def draw(self):
        return self.np_random.uniform(-1, 1, 1).astype(np.float32)


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_the_rival_finds_the_die_that_beats_another_and_is_measured_afresh():
    dice = gym.make("ssbrl/GardnerDice-v0")
    one_die = ssbrl.solve(dice).policy.greedy()
    found = ssbrl.challenge(env := Hidden(dice), one_die, **QUICK | {"steps": 5_000})
    rival, own = (ssbrl.outcome_distribution(dice, each) for each in (found.policy, one_die))
    assert rival @ ssbrl.model_of(dice).preference.matrix @ own == pytest.approx(1 / 6)
    assert holds(found.margin, 1 / 6)
    assert 5_000 + 2 * 1_000 <= env.steps <= 5_000 + 2 * 2_000  # A throw takes one step or two.


def test_a_seed_fixes_the_result():
    first, second = (ssbrl.challenge(Doors(), None, **QUICK).margin for _ in range(2))
    assert first == second
    assert holds(first, 0.5)


def test_under_a_plain_reward_the_margin_is_in_discounted_return_even_without_an_end():
    mdp = ssbrl.MarkovGame([[[1], [1]]], [[1, 0]], 0.5)
    found = ssbrl.challenge(Hidden(ssbrl.ModelEnv(mdp)), [[0, 1]], steps=1_000, episodes=2, seed=0)
    assert found.margin.mean == pytest.approx(2, abs=1e-3)


def test_a_network_trades_now_against_later_at_the_discount():
    def step(state, action):  # 1 at once, or 3 a step later, which is worth 0.3
        return (
            [(1, "later", 0)] if (state, action) == ("now", 1) else [(1, ssbrl.End(), pay[state])]
        )

    pay, seen = {"now": 1, "later": 3}, spaces.Box(0, 2, (1,))
    env = ssbrl.ModelEnv(ssbrl.MarkovGame.from_step("now", step, 2, 0.1))
    env = gym.wrappers.TransformObservation(env, lambda state: np.float32([state]), seen)
    assert holds(ssbrl.challenge(env, None, **QUICK).margin, 1 - 1.3 / 2)


def test_a_loop_that_pays_until_a_time_limit_is_found():
    class Paid(Doors):
        def step(self, action):
            return self.start, float(action), False, False, {}

    env = gym.wrappers.TimeLimit(Paid(), 5)
    assert ssbrl.challenge(env, [[1, 0], [1, 0]], steps=1_000, episodes=2).margin.mean == 5


@pytest.mark.parametrize(("player", "earned"), [(0, 1.0), (1, 3.0)])
def test_in_a_game_the_rival_takes_the_other_seat(player, earned):
    payoffs = [[3, -1], [-2, 1]]
    game = ssbrl.MarkovGame.from_step(
        "start", lambda _, a, b: [(1.0, ssbrl.End(), payoffs[a][b])], 2, 1.0, opponent_actions=2
    )
    for env in (Hidden(ssbrl.ModelEnv(game)), ssbrl.to_parallel_env(ssbrl.ModelEnv(game))):
        first_action = np.eye(2)[[0] * game.observation_space.n]
        found = ssbrl.challenge(env, first_action, steps=1_000, episodes=5, player=player, seed=0)
        assert found.margin.mean == earned


def test_in_turns_the_rival_wins_at_nim_from_a_first_player_who_errs():
    def step(state, action):
        (left, mover), taken = state, action + 1
        if taken >= left:
            return [(1.0, ssbrl.End(), 1 - 2 * mover)]
        return [(1.0, (left - taken, 1 - mover), 0)]

    game = ssbrl.MarkovGame.from_step((8, 0), step, 2, 1.0, to_move=lambda state: state[1])
    env, takes_one = Hidden(ssbrl.ModelEnv(game)), np.eye(2)[[0] * game.observation_space.n]
    assert ssbrl.challenge(env, takes_one, steps=1_000, episodes=5, seed=0).margin.mean == 1
    assert ssbrl.challenge(env, ssbrl.solve(game), steps=1_000, episodes=5).margin.mean == -1


@pytest.mark.parametrize(
    ("doors", "outcome"), [(Doors, tuple), (Doors, np.array), (WideDoors, tuple)]
)
def test_under_same_start_a_function_never_sees_two_starts(doors, outcome):
    def beats(x, y):
        assert x[0] == y[0]
        return x[1] - y[1]

    def ending(episode):
        return outcome([float(np.sum(episode.start)), episode.total_reward])

    env = ssbrl.WithOutcomes(doors(), ending, beats, same_start=True)
    margin = ssbrl.challenge(env, None, **QUICK | {"steps": 3_000}).margin
    assert 0.35 < margin.mean < 0.56  # The best is 0.5.


def test_a_judge_is_never_asked_and_needs_verdicts():
    judge = ssbrl.Judge(lambda x, y: x - y, labels=[0, 1], budget=40, seed=0)
    env = ssbrl.WithOutcomes(Doors(), lambda episode: episode.total_reward, judge)
    with pytest.raises(ValueError, match="no verdicts yet"):
        ssbrl.challenge(env, None, **QUICK)
    ssbrl.train(ssbrl.ModelBasedSSB(env), env, steps=500, seed=0)
    asked, judge.budget = judge.asked, 1_000
    assert holds(ssbrl.challenge(env, None, **QUICK).margin, judge(1, 0) / 2)
    assert judge.asked == asked


def test_a_callback_may_challenge_in_the_env_that_is_being_trained_on():
    def check(agent, row):
        row["margin"] = ssbrl.challenge(env, agent.policy, steps=1_000, episodes=2).margin.mean

    env = Hidden(Doors())
    ssbrl.train(ssbrl.QLearning(env, discount=0.9), env, steps=9, eval_every=9, callbacks=check)
    assert env.steps == 9


def test_a_network_without_its_extra_is_refused_before_any_step(monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    env = ssbrl.WithOutcomes(inner := Hidden(WideDoors()), lambda e: e.length, lambda x, y: x - y)
    with pytest.raises(ImportError, match="'sb3' extra"):
        ssbrl.challenge(env, None)
    assert inner.steps == 0


@pytest.mark.parametrize("fault", [{"steps": 10}, {"episodes": 1}, {"player": 1}, {"seed": -1}])
def test_a_bad_argument_is_refused_before_any_step(fault):
    with pytest.raises(ValueError, match=next(iter(fault))):
        ssbrl.challenge(env := Hidden(Doors()), None, **fault)
    assert env.steps == 0
