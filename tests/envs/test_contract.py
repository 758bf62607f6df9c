"""What every registered env promises. A new one is tested by being registered."""

import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl

NAMES = [name for name in gym.registry if name.startswith("ssbrl/")]
FINITE = [name for name in NAMES if gym.spec(name).vector_entry_point]
every_env = pytest.mark.parametrize("name", NAMES)
every_finite_env = pytest.mark.parametrize("name", FINITE)
every_mode = pytest.mark.parametrize("mode", AutoresetMode)


def rollout(env, seed, steps=60):
    env.action_space.seed(0)
    seen = [env.reset(seed=seed)]
    for _ in range(steps):
        seen.append(env.step(env.action_space.sample()))
        if any(seen[-1][2:4]):
            seen.append(env.reset())
    return seen


def assert_follows_model(model, observations, actions, rewards, following):
    """Compare the arrivals in each state, and the reward, with what the rows played predict."""
    rows = np.ravel_multi_index((observations, *np.atleast_2d(actions.T)), model.rewards.shape)
    expected = np.bincount(rows, minlength=model.rewards.size) @ model.transitions
    assert model.transitions[rows, following].min() > 0
    surplus = np.bincount(following, minlength=len(expected)) - expected
    assert (np.abs(surplus) <= 4.5 * np.sqrt(expected) + 2).all()
    errors = rewards - model.rewards.ravel()[rows]
    assert abs(errors.mean()) <= 4.5 * errors.std() / np.sqrt(len(rows)) + 1e-12


def test_the_suite_sees_every_env():
    assert (len(NAMES), len(FINITE)) == (8, 6)


@every_env
def test_gymnasium_accepts_it(name):
    check_env(gym.make(name).unwrapped)
    assert json.loads(gym.spec(name).to_json())["id"] == name


@every_env
def test_stable_baselines_accepts_it(name):
    from stable_baselines3.common import env_checker

    env_checker.check_env(gym.make(name, render_mode="rgb_array"), skip_render_check=False)


@every_env
def test_a_seed_fixes_the_episodes_even_in_a_pickled_copy(name):
    env = gym.make(name)
    first = rollout(env, 1)
    assert data_equivalence(first, rollout(pickle.loads(pickle.dumps(env)), 1), exact=True)
    assert not data_equivalence(first, rollout(env, 2))


@every_env
def test_steps_are_plain_and_only_the_last_has_an_outcome(name):
    env = gym.make(name)
    has_outcomes = hasattr(env.unwrapped, "preference")
    for step in rollout(env, 0):
        assert step[0] in env.observation_space
        if len(step) == 5:
            assert [type(part) for part in step[1:]] == [float, bool, bool, dict]
            assert ("outcome" in step[4]) == (has_outcomes and step[2])
            assert not (has_outcomes and step[3])


@every_env
@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
def test_different_states_look_different(name, mode):
    env = gym.make(name, render_mode=mode)
    env.action_space.seed(0)
    looks = {str(env.reset(seed=0)[0]): env.render()}
    while len(looks) < 4:
        observation, _, terminated, *_ = env.step(env.action_space.sample())
        looks[str(observation)] = env.render()
        if terminated:
            env.reset()
    if mode == "ansi":
        assert len(set(looks.values())) == 4
        return
    assert {(look.shape, look.dtype.name) for look in looks.values()} == {((320, 480, 3), "uint8")}
    # Below the caption, so that the drawing itself must show the state.
    assert len({look[50:].tobytes() for look in looks.values()}) == 4


@every_finite_env
def test_masks_are_fresh_copies_of_the_models(name):
    env = gym.make(name).unwrapped
    model = env.model
    for observation, *_, info in rollout(env, 0):
        masks = info["action_mask"] if env.players == 2 else (info["action_mask"],)
        assert all(mask.dtype == np.int8 and mask.any() for mask in masks)
        if observation < model.n_states:
            assert_array_equal(masks[0], model.mask[observation])
        if "outcome" in info:
            assert observation == model.n_states + info["outcome"]
    assert_array_equal(env.action_masks(), np.concatenate(masks))
    masks[0][:] = env.action_masks()[:] = 0
    assert env.action_masks()[: model.n_actions].any()


@every_finite_env
def test_samples_follow_the_model(name):
    env, steps = gym.make(name), []
    env.action_space.seed(0)
    observation, _ = env.reset(seed=0)
    for _ in range(4_000):
        action = env.action_space.sample()
        following, reward, terminated, truncated, _ = env.step(action)
        steps.append((observation, action, reward, following))
        observation = env.reset()[0] if terminated or truncated else following
    assert_follows_model(env.unwrapped.model, *map(np.array, zip(*steps, strict=True)))


@every_finite_env
def test_misuse_is_refused(name):
    env = gym.make(name).unwrapped
    with pytest.raises(gym.error.ResetNeeded):
        env.step(env.action_space.sample())
    env.reset(seed=np.int64(1))
    for offset in (99, -99, 0.5):
        with pytest.raises(ValueError, match="outside the action space"):
            env.step(env.action_space.sample() + offset)


@every_finite_env
@every_mode
def test_vector_samples_follow_the_model(name, mode):
    envs = gym.make_vec(name, 256, autoreset_mode=mode, max_episode_steps=7)
    model, steps = envs.unwrapped.model, []
    assert envs.metadata["autoreset_mode"] is mode
    envs.action_space.seed(0)
    observations, _ = envs.reset(seed=0)
    real, ages = np.ones(256, dtype=bool), np.zeros(256)
    for _ in range(30):
        actions = envs.action_space.sample()
        shown, rewards, terminated, truncated, infos = envs.step(actions)
        assert shown in envs.observation_space
        ended, following, last = terminated | truncated, shown.copy(), infos
        ages = (ages + 1) * real
        assert_array_equal(truncated, ages == 7)
        assert not rewards[~real].any()
        assert model.start[shown[~real]].all()
        live = shown < model.n_states
        masks = infos["action_mask"].reshape(256, -1)
        assert_array_equal(masks, envs.unwrapped.action_masks())
        assert_array_equal(masks[live, : model.n_actions], model.mask[shown[live]])
        if mode is AutoresetMode.SAME_STEP and ended.any():
            assert_array_equal(infos["_final_obs"], ended)
            assert model.start[shown[ended]].all()
            following[ended], last = infos["final_obs"][ended], infos["final_info"]
        if terminated.any():
            assert_array_equal(last["_outcome"], terminated)
            assert_array_equal(last["outcome"][terminated], following[terminated] - model.n_states)
        steps.append([column[real] for column in (observations, actions, rewards, following)])
        if mode is AutoresetMode.DISABLED and ended.any():
            with pytest.raises(gym.error.ResetNeeded):
                envs.step(actions)
            shown, _ = envs.reset(options={"reset_mask": ended})
            assert_array_equal(shown[~ended], following[~ended])
        observations, ages = shown, ages * ~ended
        real = ~ended if mode is AutoresetMode.NEXT_STEP else real
    assert_follows_model(model, *map(np.concatenate, zip(*steps, strict=True)))


@every_mode
def test_the_vector_env_equals_gymnasiums_on_a_deterministic_domain(mode):
    name, dice = "ssbrl/GardnerDice-v0", {"dice": [[1], [2], [3]], "render_mode": "ansi"}
    ours = gym.make_vec(name, 5, autoreset_mode=mode, **dice)
    theirs = gym.make_vec(name, 5, "sync", {"autoreset_mode": mode}, **dice)
    assert data_equivalence(ours.reset(seed=0), theirs.reset(seed=0))
    for actions in np.random.default_rng(0).integers(2, size=(20, 5)):
        mine, expected = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(mine, expected)
        assert ours.render() == theirs.render()
        if mode is AutoresetMode.DISABLED and mine[2].any():
            for envs in (ours, theirs):
                envs.reset(options={"reset_mask": mine[2]})


@every_finite_env
def test_a_seed_fixes_the_vector_env(name):
    def run(seed):
        envs = gym.make_vec(name, 16)
        envs.action_space.seed(0)
        return [
            envs.reset(seed=seed)[0],
            *(envs.step(envs.action_space.sample())[0] for _ in "abc"),
        ]

    assert_array_equal(run(3), run(3))
    assert_array_equal(run(list(range(16))), run(list(range(16))))
    assert not np.array_equal(run(3), run(4))


def test_the_vector_env_has_the_model_and_starts_by_it():
    envs = gym.make_vec("ssbrl/GarnetMG-v0", 20_000, states=10)
    assert_allclose(np.bincount(envs.reset(seed=0)[0]), 2_000, rtol=0.1)
    assert ssbrl.model_of(envs) is envs.unwrapped.model
    assert envs.unwrapped.max_episode_steps == 200


def test_a_limit_of_minus_one_lifts_the_vector_envs_time_limit():
    envs = gym.make_vec("ssbrl/GarnetMDP-v0", 2, max_episode_steps=-1)
    envs.reset(seed=0)
    assert not any(envs.step([0, 0])[3].any() for _ in range(201))


def test_the_vector_env_refuses_misuse():
    envs = gym.make_vec("ssbrl/GardnerDice-v0", 2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(seed=0)
    for actions, message in (([0], "Expected 2 actions"), ([0, 2], "Unknown action 2")):
        with pytest.raises(ValueError, match=message):
            envs.step(np.array(actions))
    with pytest.raises(ValueError, match="max_episode_steps"):
        gym.make_vec("ssbrl/GardnerDice-v0", 2, max_episode_steps=0)


def test_a_subclass_may_describe_and_draw_its_own_states():
    class Blank(ssbrl.ModelEnv):
        def _describe(self, state):
            return f"Room {state}"

        def _picture(self, ax, state):
            pass

    model = ssbrl.MarkovGame([[[1.0]]], [[0.0]], 0.9)
    assert Blank(model, render_mode="ansi").render() == "Room 0"
    assert (Blank(model, render_mode="rgb_array").render() == 255).all()


@pytest.mark.parametrize("name", FINITE)
def test_a_stored_spec_builds_its_vector_env(name):
    spec = gym.envs.registration.EnvSpec.from_json(gym.spec(name).to_json())
    assert gym.make_vec(spec, 2).model.fingerprint() == gym.make(spec).unwrapped.model.fingerprint()
