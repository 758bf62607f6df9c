"""Self-play in rounds."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ssbrl
from ssbrl.cli import main


class Keeper(ssbrl.BatchAgent):
    """Keeps each log's length, and always plays 1 in the first seat and 0 in the second."""

    def __init__(self, source, *, discount=None):
        super().__init__(source, discount=discount)
        self.lengths, self.shares = [], []

    def fit(self, log):
        fresh = slice(self.lengths[-1] if self.lengths else 0, None)
        self.shares.append(log.actions[fresh].mean())
        self.lengths.append(len(log))
        yield {"mean": log.rewards.mean()}

    policy = property(lambda self: self)

    def predict(self, observation):
        return 1, None


def game():
    return gym.make("ssbrl/GarnetMG-v0", states=8, actions=2, discount=0.8)


def test_a_users_agent_fits_a_growing_log_of_its_own_noisy_play():
    env = gym.make("CartPole-v1")
    history = ssbrl.train(agent := Keeper(env), env, steps=3_001, rounds=3, seed=0)
    assert agent.lengths == history["steps"].tolist() == [1_000, 2_001, 3_001]
    assert agent.shares == pytest.approx([0.5, 0.8, 0.8], abs=0.07)
    assert history.columns == ["rounds", "steps", "iterations", "mean"]


@pytest.mark.parametrize("player", [0, 1])
def test_rounds_find_a_prize_that_random_play_cannot(player):
    # One player must pick the right one of three actions, twelve times running.
    def step(state, *actions):
        if actions[player] != state * state % 3:
            return [(1.0, ssbrl.End(), 0.0)]
        return [(1.0, ssbrl.End(), 1.0 - 2 * player)] if state == 11 else [(1.0, state + 1, 0.0)]

    env = ssbrl.ModelEnv(ssbrl.MarkovGame.from_step(0, step, 3, 1.0, opponent_actions=3))
    losses = []
    for rounds in (1, 10):
        agent = ssbrl.ModelBasedMinimax(env)
        ssbrl.train(agent, env, steps=12_000, rounds=rounds, iterations=15, seed=0, eval_every=99)
        policy = agent.opponent_policy if player else agent.policy
        losses.append(ssbrl.exploitability(env, policy, player=player))
    assert losses[0] > 0.8
    assert losses[1] < 0.1


@pytest.mark.parametrize("iterations", [3, None])
@pytest.mark.parametrize("kind", [ssbrl.LSPI, ssbrl.ModelBasedMinimax])
def test_a_run_in_rounds_resumes_and_may_be_lengthened(kind, iterations, tmp_path):
    env, options = game(), {"iterations": iterations, "seed": 0}
    history = ssbrl.train(whole := kind(env), env, steps=600, rounds=3, **options)
    options["checkpoint"] = tmp_path / "run"
    ssbrl.train(kind(env), env, steps=400, rounds=2, **options)
    resumed = ssbrl.train(agent := kind(env), env, steps=600, rounds=3, **options)
    assert_array_equal(agent.policy.probabilities, whole.policy.probabilities)
    assert resumed.rows == history.rows
    assert history[-1]["exploitability"] == pytest.approx(ssbrl.exploitability(env, whole.policy))
    for rounds in (1, 4):
        with pytest.raises(ValueError, match="other settings .steps"):
            ssbrl.train(kind(env), env, steps=600, rounds=rounds, **options)


def test_only_the_last_round_is_fitted_in_full_unless_iterations_are_given():
    env, budget = game(), {"steps": 600, "rounds": 3, "seed": 0}
    *earlier, last = ssbrl.train(ssbrl.ModelBasedMinimax(env), env, **budget)["iterations"]
    assert earlier == [1, 1]
    assert last > 1
    given = ssbrl.train(ssbrl.ModelBasedMinimax(env), env, iterations=2, **budget)
    assert given["iterations"].tolist() == [2, 2, 2]


def test_a_parallel_env_without_an_end_is_played_in_episodes():
    env = ssbrl.to_parallel_env(game())
    history = ssbrl.train(ssbrl.ModelBasedMinimax(env), env, steps=2_000, rounds=2, seed=0)
    assert history[-1]["exploitability"] < ssbrl.exploitability(game(), None) / 4


def test_rounds_need_a_batch_agent_and_an_env():
    env = gym.make("FrozenLake-v1")
    with pytest.raises(ValueError, match="rounds is for a BatchAgent"):
        ssbrl.train(ssbrl.QLearning(env), env, steps=100, rounds=2)
    log = ssbrl.collect(env, steps=10)
    for source, steps in [(log, None), (env, None), (env, 1)]:
        with pytest.raises(ValueError, match="needs an env.*steps"):
            ssbrl.train(Keeper(env), source, steps=steps, rounds=2)
    with pytest.raises(ValueError, match="single env"):
        ssbrl.train(Keeper(env, discount=0.9), gym.make_vec("FrozenLake-v1", 2), steps=9, rounds=2)
    with pytest.raises(ValueError, match="rounds must be a whole number"):
        ssbrl.train(Keeper(env), env, steps=10, rounds=np.nan)


def test_the_command_takes_rounds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "GarnetMG", "--set", "states=5", "--steps", "400", "--rounds", "2"]) == 0
    assert "Finished after 2 rounds" in capsys.readouterr().out


def test_rounds_need_no_table_of_a_huge_finite_space():
    class Uniform(ssbrl.BatchAgent):
        def fit(self, log):
            yield {}

        policy = None

    space = gym.spaces.MultiDiscrete([16] * 7)
    env = gym.wrappers.TransformObservation(
        gym.make("FrozenLake-v1"), lambda x: np.full(7, x), space
    )
    assert ssbrl.train(Uniform(env), env, steps=40, rounds=2)["steps"].tolist() == [20, 40]
