import copy

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import ssbrl
from ssbrl import Transitions
from ssbrl.interaction.signature import Signature
from ssbrl.spaces import Names

COLUMNS = [
    *("observations", "actions", "opponent_actions", "rewards", "next_observations"),
    *("terminated", "episodes", "outcomes", "probabilities"),
]
STATES = {
    "numbers": lambda numbers: numbers,
    "names": lambda numbers: [f"s{number}" for number in numbers],
    "grid": lambda numbers: np.c_[numbers // 2, numbers % 2],
    "points": lambda numbers: np.c_[numbers / 4, -numbers / 8],
}


def game_log(kind="numbers", seed=0, **options):
    rng = np.random.default_rng(seed)
    ids = rng.integers(20, size=100)
    return Transitions(
        STATES[kind](rng.integers(4, size=100)),
        rng.choice(["up", "down"], 100),
        rng.integers(9, size=100) / 4,
        None,
        opponent_actions=rng.integers(3, size=100),
        episodes=ids,
        outcomes=np.array(["won", "lost"])[ids % 2],
        probabilities=rng.integers(1, 5, size=100) / 4,
        **options,
    )


def contents(log, names=COLUMNS):
    return {name: np.asarray(getattr(log, name)).tolist() for name in names}


def step(state=0, **options):
    return Transitions([state], [0], [0], [state], **options)


def test_behaviour_counts_each_players_actions_and_respects_masks():
    log = Transitions(
        list("aaaa"),
        [0, 0, 0, 1],
        [0] * 4,
        list("aaab"),
        opponent_actions=["l", "r", "r", "l"],
        next_masks=[[1, 1, 1]] * 3 + [[0, 1, 1]],
    )
    assert log.behaviour().probabilities.tolist() == [[0.75, 0.25, 0], [0, 0.5, 0.5]]
    assert log.behaviour(player=1).to_frame().loc["a"].to_dict() == {"l": 0.5, "r": 0.5}
    with pytest.raises(ValueError, match="player must be one of 0,"):
        step().behaviour(player=1)
    with pytest.raises(ValueError, match="continuous.*cross_validate"):
        step(0.5).behaviour()


def test_a_split_keeps_episodes_whole_and_joins_again():
    log = game_log("names", discount=0.9)
    first, second = log.split(0.25, seed=1)
    assert (len(first.by_episode), len(second.by_episode)) == (5, 15)
    assert first.signature == second.signature == log.signature
    whole, again = (
        x.to_frame().sort_values("episode", kind="stable") for x in (log, first + second)
    )
    assert whole.to_csv(index=False) == again.to_csv(index=False)
    assert contents(log.split(0.25, seed=1)[0]) == contents(first) != contents(log.split(0.25)[0])
    with pytest.raises(ValueError, match="of 20 episode.*one part empty"):
        log.split(0.01)


def test_joined_logs_keep_their_episodes_apart():
    first, second = game_log(seed=0), game_log(seed=1)
    both = first + second
    assert both.by_episode.lengths.tolist() == [
        *first.by_episode.lengths,
        *second.by_episode.lengths,
    ]
    assert both.outcomes.tolist() == [*first.outcomes, *second.outcomes]
    assert (step() + step()).episodes.tolist() == [0, 1]


def test_a_join_widens_inferred_spaces_and_keeps_what_either_was_given():
    assert (step("b") + step("a")).observation_space == Names("ab")
    both = step(masks=[[1, 0]], probabilities=[1]) + step(
        1, observation_space=spaces.Discrete(5), discount=0.5
    )
    assert (both.observation_space.n, both.discount, both.probabilities) == (5, 0.5, None)
    assert both.masks.tolist() == [[1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (step(), step(opponent_actions=[0]), "game to the log of an MDP"),
        (step(discount=0.5), step(discount=0.9), "share their discount"),
        (step(action_space=spaces.Discrete(2)), step(action_space=spaces.Discrete(3)), "action_sp"),
        (step(), step([0, 1]), "shapes"),
        (step("1"), step(1), "'1' as text in one"),
        (step(terminated=[1]), step(terminated=[1], outcomes=["won"]), "lacks them"),
        (step(), step(same_start=True), "same_start"),
    ],
)
def test_logs_of_different_problems_are_not_joined(first, second, message):
    with pytest.raises(ValueError, match=message):
        first + second


@pytest.mark.parametrize("kind", STATES)
def test_a_log_survives_a_frame_and_each_kind_of_file(kind, tmp_path):
    log = game_log(kind)
    frame = log.to_frame()
    frame.to_csv(tmp_path / "log.csv", index=False)
    frame.set_index("episode").to_parquet(tmp_path / "log.parquet")
    ssbrl.save(log, tmp_path / "log.ssbrl")
    files = [Transitions.read(tmp_path / name) for name in ("log.csv", "log.parquet")]
    for again in (Transitions.from_frame(frame), ssbrl.load(tmp_path / "log.ssbrl"), *files):
        assert contents(again) == contents(log)
        assert again.fingerprint(complete=True) == log.fingerprint(complete=True)


def test_a_saved_log_keeps_what_a_table_cannot(tmp_path):
    log = Transitions(
        np.array([("a", 1), "007"], dtype=object),
        [0, 1],
        None,
        ["007", "007"],
        terminated=[0, 1],
        outcomes=[None, {"cost": 2.5}],
        masks=[[1, 0], [1, 1]],
        discount=0.5,
        same_start=True,
    )
    ssbrl.save(log, tmp_path / "log.ssbrl")
    again = ssbrl.load(tmp_path / "log.ssbrl")
    names = [*COLUMNS, "masks", "discount", "same_start"]
    assert contents(again, names) == contents(log, names)
    assert len((again + again).observation_space.names) == 2
    assert again.within(Signature(Names(["z", "007", ("a", 1)]), spaces.Discrete(2))).states[0] == 2


def test_the_complete_fingerprint_sees_what_the_steps_do_not_show():
    changes = [
        {},
        {"state": "a"},
        {"state": "b"},
        {"discount": 0.5},
        {"discount": 0.9},
        {"episodes": False},
        {"outcomes": ["won"]},
        {"outcomes": ["lost"]},
        {"probabilities": [0.5]},
        {"same_start": True},
        {"action_space": spaces.Discrete(2)},
    ]
    logs = [step(terminated=[1], **change) for change in changes]
    assert len({log.fingerprint(complete=True) for log in logs}) == len(logs)
    assert len({log.fingerprint() for log in logs}) == 1


def test_a_checkpoint_knows_a_log_with_other_outcomes(tmp_path):
    def train(outcome):
        log = step(terminated=[1], outcomes=[outcome], discount=0.5)
        ssbrl.train(ssbrl.LSPI(log), log, iterations=1, checkpoint=tmp_path / "run.ssbrl")

    train("won")
    train("won")
    with pytest.raises(ValueError, match=r"other settings \(log\)"):
        train("lost")


def test_dict_spaces_are_matched_by_key():
    parts = [("y", spaces.Discrete(2)), ("x", spaces.Discrete(3))]
    yx, xy = spaces.Dict(parts), spaces.Dict(parts[::-1])
    only = np.arange(6) == 4  # x = 2 and y = 0
    log = Transitions(
        [[2, 0]], [[2, 0]], [0], [[1, 1]], masks=[only], observation_space=xy, action_space=xy
    )
    turned = log.within(Signature(yx, yx))
    assert (turned.observations.tolist(), turned.states.tolist()) == ([[0, 2]], [2])
    assert (turned.action_numbers.tolist(), turned.masks.argmax()) == ([2], 2)
    assert (log + turned).observations.tolist() == [[2, 0]] * 2


def test_a_log_owns_its_columns():
    given = {
        "observations": np.array([[0.5], [1.5]]),
        "actions": np.array([0, 1]),
        "rewards": np.array([1.0, 2]),
        "next_observations": np.array([[1.5], [2.5]]),
        "terminated": np.array([False, True]),
        "masks": np.ones((2, 2), dtype=bool),
        "episodes": np.array([3, 3]),
        "probabilities": np.array([0.5, 1]),
    }
    log, kept = Transitions(**given), copy.deepcopy(given)
    frame = log.to_frame()
    frame.iloc[:, :3] = 0
    for name, array in given.items():
        array[:] = 0
        assert_array_equal(getattr(log, name), kept[name])


def test_a_policy_from_one_part_is_scored_on_the_other_but_not_on_the_whole():
    rng = np.random.default_rng(0)
    log = ssbrl.Transitions([0] * 800, rng.integers(2, size=800), rng.normal(size=800), None)
    first, second = log.split(0.5, seed=0)
    studied, spare = first.split(0.5, seed=0)
    ssbrl.train(agent := ssbrl.ModelBasedMinimax(studied), studied, seed=0)
    for whole in (first, log):
        with pytest.raises(ValueError, match="cross_validate"):
            ssbrl.evaluate(whole, agent.policy)
    for unseen in (spare, second):
        assert abs(ssbrl.evaluate(unseen, agent.policy).reward.mean) < 0.4


def test_a_policy_from_the_whole_is_not_scored_on_a_part():
    rng = np.random.default_rng(0)
    log = ssbrl.Transitions([0] * 800, rng.integers(2, size=800), rng.normal(size=800), None)
    ssbrl.train(agent := ssbrl.ModelBasedMinimax(log), log, seed=0)
    with pytest.raises(ValueError, match="cross_validate"):
        ssbrl.evaluate(log.split(0.5, seed=0)[0], agent.policy)
