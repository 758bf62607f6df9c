import warnings

import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_array_equal

from ssbrl import Transitions

FIVE, TWO = spaces.Discrete(5), spaces.Discrete(2)


def episode(observations, *, steps=2, ends=True, **more):
    parts = {"actions": [1] * steps, "rewards": [0.5] * steps, "truncations": [False] * steps}
    flags = [False] * (steps - 1) + [ends]
    return EpisodeBuffer(observations=observations, terminations=flags, **parts | more)


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(episodes, observed=FIVE, acted=TWO):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # Minari asks for an author, and so on.
            return minari.create_dataset_from_buffers(
                "mine/log-v0", episodes, observation_space=observed, action_space=acted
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


def test_an_episode_without_its_last_observation_is_named(dataset):
    with pytest.raises(ValueError, match="Episode 1 has 2 rewards, so it needs 3 observations"):
        Transitions.from_minari(dataset([episode([0, 1, 2]), episode([0, 1])]))


def test_continuous_actions_are_refused(dataset):
    created = dataset([episode([0, 1, 2], actions=np.zeros((2, 1)))], acted=spaces.Box(0, 1))
    with pytest.raises(ValueError, match="actions must be finite"):
        Transitions.from_minari(created)


def test_only_a_local_dataset_is_taken(dataset):
    with pytest.raises(FileNotFoundError, match="not found locally"):
        Transitions.from_minari("mine/absent-v0")
    with pytest.raises(ValueError, match="Expected a Minari dataset"):
        Transitions.from_minari([1, 2])
