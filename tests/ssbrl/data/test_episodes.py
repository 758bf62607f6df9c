import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ssbrl
from ssbrl import Transitions

# Ann goes 0, 1, 2 and Bob goes 3, 4, with their rows interleaved.
WARD = {
    "observations": [0, 3, 1, 4, 2],
    "actions": [0, 1, 1, 0, 1],
    "rewards": [1, 2, 3, 4, 5],
    "next_observations": None,
    "episodes": ["ann", "bob", "ann", "bob", "ann"],
}


def walks(rng, states, stay, horizon, episodes=300):
    """Return the ids, states, next states and end flags of lazy walks that may be cut off."""
    rows = []
    for episode in range(episodes):
        state = rng.integers(states)
        for _ in range(horizon):
            following = state if rng.random() < stay else rng.integers(states)
            rows.append((episode, state, following, has_ended := rng.random() < 0.1))
            if has_ended:
                break
            state = following
    return np.array(rows)


def log_of(rows, **options):
    zeros = np.zeros(len(rows), dtype=int)
    return Transitions(rows[:, 1], zeros, zeros, rows[:, 2], terminated=rows[:, 3], **options)


def test_interleaved_episodes_need_no_next_observations():
    log = Transitions(**WARD)
    assert log.next_observations.tolist() == [1, 4, 2, 4, 2]
    assert log.terminated.tolist() == [False, False, False, True, True]
    episodes = log.by_episode
    assert (episodes.numbers.tolist(), episodes.order.tolist()) == (
        [0, 1, 0, 1, 0],
        [0, 2, 4, 1, 3],
    )
    assert (log.states[episodes.first].tolist(), episodes.lengths.tolist()) == ([0, 3], [3, 2])


def test_a_last_row_that_is_no_ending_leads_where_a_like_row_did():
    ward = WARD | {"observations": [0, 3, 1, 1, 2], "actions": [0, 1, 1, 1, 1]}
    masks = [[1, 0], [1, 1], [0, 1], [0, 1], [1, 1]]
    log = Transitions(**ward, terminated=[0, 0, 0, 0, 1], masks=masks)
    assert (log.next_observations.tolist(), log.truncated.argmax()) == ([1, 1, 2, 2, 2], 3)
    assert log.next_masks.tolist() == [[0, 1], [0, 1], [1, 1], [1, 1], [1, 1]]


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("is_repeated", [False, True])
def test_an_outcome_ends_its_episode_and_stands_in_for_rewards(gap, is_repeated):
    earlier = [7.0, 9.0, 7.0] if is_repeated else [gap] * 3
    log = Transitions(**WARD | {"rewards": None}, outcomes=[*earlier, 9.0, 7.0])
    assert repr(log.outcomes.tolist()) == "[None, None, None, 9, 7]"
    assert (log.terminated.tolist(), log.rewards.tolist()) == ([0, 0, 0, 1, 1], [0] * 5)
    assert log.outcome_positions(["9", "8", "7"])[
        log.outcome_numbers[log.by_episode.last]
    ].tolist() == [2, 0]
    with pytest.raises(ValueError, match="outcome 9, but the preference's labels are 0, 7"):
        log.outcome_positions([0, 7])


def test_outcomes_alone_show_where_episodes_end():
    log = Transitions([0, 1, 0], [0] * 3, None, [1, 2, 3], outcomes=[None, ("a", 1), {"b": 2}])
    assert (log.episodes.tolist(), log.terminated.tolist()) == ([0, 0, 1], [0, 1, 1])
    assert log.outcome_labels == (("a", 1), {"b": 2})


@pytest.mark.parametrize(("states", "stay"), [(2, 0), (5, 0.9), (1000, 0)])
@pytest.mark.parametrize("horizon", [4, 100])
def test_episodes_are_found_from_rows_in_order_and_from_no_others(states, stay, horizon):
    rng = np.random.default_rng(states)
    rows = walks(rng, states, stay, horizon)
    # An episode that starts where the last was cut off cannot be told from it.
    is_hidden = (rows[1:, 1] == rows[:-1, 2]) & (rows[:-1, 3] == 0)
    assert_array_equal(np.diff(log_of(rows).episodes), np.diff(rows[:, 0]) * ~is_hidden)
    shuffled = rng.permutation(rows)
    for disordered in (shuffled, shuffled[shuffled[:, 1].argsort()], rows[::-1]):
        assert log_of(disordered).episodes is None


@pytest.mark.parametrize("episodes", [2, 50])
def test_a_short_time_limit_is_no_sign_of_disorder(episodes):
    log = log_of(np.tile([[0, 0, 1, 0], [0, 1, 2, 0]], (episodes, 1)))
    assert log.by_episode.lengths.tolist() == [2] * episodes


def test_a_sample_has_no_episodes_even_where_its_rows_happen_to_run_on():
    log = ssbrl.sample(ssbrl.MarkovGame([[[1.0], [1.0]]], [[0, 1]], 0.9), 10, seed=0)
    for each in (log, log + log, *log.split(0.5)):
        with pytest.raises(ValueError, match="no episodes.*`sample`"):
            _ = each.by_episode


def test_chosen_episodes_may_repeat_and_keep_the_spaces_and_labels():
    log = Transitions(**WARD, outcomes=[None, None, None, "b", "a"])
    part = log.of_episodes(np.array([1, 1, 0]))
    assert part.rewards.tolist() == [2, 4, 2, 4, 1, 3, 5]
    assert part.episodes.tolist() == [0, 0, 1, 1, 2, 2, 2]
    ann = log.of_episodes(np.array([0]))
    assert (ann.observation_space, ann.outcome_labels) == (log.observation_space, ("a", "b"))
    assert (log.counts.tries.sum(), ann.counts.tries.sum()) == (5, 3)


def test_same_start_needs_starts_that_repeat():
    def log(starts):
        zeros = [0] * len(starts)
        return Transitions(starts, zeros, zeros, None, episodes=range(len(starts)), same_start=True)

    assert log([0.5, 0.25, 0.5]).same_start
    assert log(["a", "b", "c", "a"]).same_start
    for starts in ([0.1, 0.2, 0.3, 0.4, 0.4], ["a", "b"]):
        with pytest.raises(ValueError, match="starts must repeat"):
            log(starts)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": None}, "needs rewards or outcomes"),
        ({"rewards": None, "outcomes": [None] * 5}, "needs rewards or outcomes"),
        ({"episodes": [0, 1, np.nan, 1, 0]}, r"episodes\[2\]"),
        ({"episodes": [0, 1]}, "5 entries"),
        ({"episodes": np.zeros((5, 2))}, "one number or name"),
        ({"episodes": range(5), "terminated": [0] * 5}, "none is a transition"),
        ({"terminated": [0, 1, 0, 1, 1]}, r"episodes\[1\].*has later rows"),
        ({"next_observations": [1, 4, 3, 5, 5]}, r"episodes\[2\].*Sort the rows"),
        ({"outcomes": ["a", "b"]}, "5 entries"),
        ({"outcomes": list("abbba")}, r"outcomes\[2\].*last row lacks"),
        ({"outcomes": [None] * 4 + ["a"], "terminated": [0, 0, 0, 1, 1]}, r"\[3\].*without an"),
        ({"probabilities": [1, 1, 0, 1, 1]}, r"probabilities\[2\].*above 0"),
        ({"probabilities": [1, 25, 1, 1, 1]}, "at most 1, not 25"),
        ({"probabilities": [1, np.nan, 1, 1, 1]}, r"probabilities\[1\] = nan"),
        ({"same_start": "yes"}, "same_start"),
    ],
)
def test_bad_input_is_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        Transitions(**WARD | changes)
