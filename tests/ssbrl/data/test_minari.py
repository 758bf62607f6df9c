import warnings

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_array_equal

import ssbrl
from ssbrl import Transitions
from ssbrl.interaction.signature import Signature

FIVE, TWO = spaces.Discrete(5), spaces.Discrete(2)


def episode(observations, *, steps=2, ends=True, **more):
    parts = {"actions": [1] * steps, "rewards": [0.5] * steps, "truncations": [False] * steps}
    flags = [False] * (steps - 1) + [ends]
    return EpisodeBuffer(observations=observations, terminations=flags, **parts | more)


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(episodes, observed=FIVE, acted=TWO, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # Minari asks for an author, and so on.
            return minari.create_dataset_from_buffers(
                "mine/log-v0", episodes, observation_space=observed, action_space=acted, **options
            )

    return create


def test_episodes_are_never_joined_and_one_without_a_flag_is_only_cut_short(dataset):
    created = dataset([episode([0, 1, 2], ends=False), episode([3, 2, 1])])
    for log in (Transitions.from_minari(created), Transitions.from_minari("mine/log-v0")):
        assert log.observations.tolist() == [0, 1, 3, 2]
        assert log.next_observations.tolist() == [1, 2, 2, 1]
        assert log.terminated.tolist() == [False, False, False, True]
        assert (log.actions.tolist(), log.rewards.tolist()) == ([1] * 4, [0.5] * 4)
        assert (log.observation_space, log.action_space) == (FIVE, TWO)


@pytest.mark.parametrize(
    ("space", "observations", "following"),
    [
        (spaces.Box(0, 9, (2,)), np.arange(6, dtype="f").reshape(3, 2), [[2, 3], [4, 5]]),
        (spaces.Tuple([FIVE, TWO]), ([4, 3, 2], [0, 1, 0]), [[3, 1], [2, 0]]),
        (spaces.Dict(a=FIVE, b=TWO), {"b": [0, 1, 0], "a": [4, 3, 2]}, [[3, 1], [2, 0]]),
        (spaces.Text(5), ["new", "worn", "gone"], ["worn", "gone"]),
    ],
)
def test_observations_of_every_kind_are_read(dataset, space, observations, following):
    log = Transitions.from_minari(dataset([episode(observations)], space))
    assert log.next_observations.tolist() == following


def test_masks_are_read_from_the_infos(dataset):
    masks = np.array([[0, 1], [1, 1], [1, 0]], dtype=np.int8)
    log = Transitions.from_minari(dataset([episode([0, 1, 2], infos={"action_mask": masks})]))
    assert_array_equal(log.masks, masks[:2])
    assert_array_equal(log.next_masks, masks[1:])


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
@pytest.mark.parametrize("are_in_parts", [False, True])
@pytest.mark.parametrize("players", [1, 2])
def test_a_pair_of_actions_is_a_game_or_one_players_with_its_masks(
    dataset, storage, are_in_parts, players
):
    parts = (np.int8([[1, 1], [0, 1], [1, 0]]), np.int8([[1, 0, 0], [1, 1, 1], [0, 1, 1]]))
    infos = {"action_mask": parts if are_in_parts else np.hstack(parts)}
    steps = episode([0, 1, 2], actions=np.array([[1, 0], [1, 2]]), infos=infos)
    created = dataset([steps], acted=spaces.MultiDiscrete([2, 3]), data_format=storage)
    log = Transitions.from_minari(created, players=players)
    if players == 1:
        assert (log.action_numbers.tolist(), log.opponent_space) == ([3, 5], None)
        assert log.next_masks.tolist() == [[0, 0, 0, 1, 1, 1], [0, 1, 1, 0, 0, 0]]
    else:
        assert (log.actions.tolist(), log.opponent_actions.tolist()) == ([1, 1], [0, 2])
        assert_array_equal(log.masks, parts[0][:2])
        assert_array_equal(log.next_opponent_masks, parts[1][1:])


def test_a_datasets_env_says_that_it_is_a_game(dataset):
    env = gym.make("ssbrl/GarnetMG-v0", states=5)
    steps = episode([0, 1, 2], actions=np.array([[1, 0], [0, 1]]))
    log = Transitions.from_minari(dataset([steps], None, None, env=env))
    assert log.signature == ssbrl.collect(env, steps=1).signature
    assert log.opponent_actions.tolist() == [0, 1]


def test_outcomes_take_their_envs_labels(dataset):
    env = gym.make("ssbrl/Millionaire-v0")
    ended = episode([0, 1, 2], infos={"outcome": np.array([-1, -1, 3])})
    cut = episode([0, 1, 2], ends=False, infos={"outcome": np.array([-1] * 3)})
    log = Transitions.from_minari(dataset([ended, cut], None, None, env=env))
    assert log.outcomes.tolist() == [None, env.unwrapped.preference.labels[3], None, None]
    assert log.episodes.tolist() == [0, 0, 1, 1]


def test_a_time_out_may_offer_no_action(dataset):
    infos = {"action_mask": np.int8([[0, 1], [0, 1], [0, 0]])}
    log = Transitions.from_minari(dataset([episode([0, 1, 2], ends=False, infos=infos)]))
    assert (log.next_masks.tolist(), log.terminated.any()) == ([[0, 1], [1, 1]], False)


def test_an_agent_matches_the_keys_that_minari_sorts(dataset):
    observed = spaces.Dict([("y", TWO), ("x", TWO)])
    # Action 1 pays where y is 1, and action 0 where x is.
    episodes = [
        episode({"y": [y, y], "x": [1 - y] * 2}, steps=1, actions=[act], rewards=[float(act == y)])
        for y in (0, 1)
        for act in (0, 1)
    ]
    log = Transitions.from_minari(dataset(episodes, observed))
    agent = ssbrl.LSPI(Signature(observed, TWO), discount=0.5)
    ssbrl.train(agent, log)
    assert [agent.policy.predict({"y": y, "x": 1 - y})[0] for y in (0, 1)] == [0, 1]


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
@pytest.mark.parametrize("steps", [1, 2])
def test_an_episode_without_its_last_observation_is_named(dataset, storage, steps):
    episodes = [episode([0, 1, 2]), episode([0] * steps, steps=steps)]
    with pytest.raises(
        ValueError, match=f"Episode 1 has {steps} rewards, so it needs {steps + 1} o"
    ):
        Transitions.from_minari(dataset(episodes, data_format=storage))


@pytest.mark.parametrize("last", [(0.0, 1.0), (0.5, 0.0), (-1, 1)])
def test_any_number_is_an_outcome(dataset, last):
    ended = [episode([0, 1, 2], infos={"outcome": np.array([-1, -1, each])}) for each in last]
    cut = episode([0, 1, 2], ends=False, infos={"outcome": np.array([-1.0] * 3)})
    log = Transitions.from_minari(dataset([*ended, cut]))
    assert log.outcomes[1::2].tolist() == [*last, None]


def test_continuous_actions_are_refused(dataset):
    created = dataset([episode([0, 1, 2], actions=np.zeros((2, 1)))], acted=spaces.Box(0, 1))
    with pytest.raises(ValueError, match="actions must be finite"):
        Transitions.from_minari(created)


def test_only_a_local_dataset_is_taken(dataset):
    with pytest.raises(FileNotFoundError, match="not found locally"):
        Transitions.from_minari("mine/absent-v0")
    with pytest.raises(ValueError, match="Expected a Minari dataset"):
        Transitions.from_minari([1, 2])
