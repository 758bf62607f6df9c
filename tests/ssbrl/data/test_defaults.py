"""What a log works out for itself: its endings, its discount, its weights and its legal moves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import ssbrl
from ssbrl import Transitions
from ssbrl.data.discount import default_discount


def customers(rng, count=3000):
    """Return ids, tiers and end flags. A tenth leave from tier 0 and 3 tenths from tier 1."""
    rows = []
    for customer in range(count):
        tier = 0
        for _ in range(rng.geometric(0.25)):
            rows.append((customer, tier, has_left := rng.random() < (0.1, 0.3)[tier]))
            if has_left:
                break
            tier = int(rng.random() < (0.2, 0.7)[tier])
    return np.array(rows).T


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_last_row_that_was_cut_off_biases_neither_endings_nor_successors(noise):
    rng = np.random.default_rng(0)
    ids, tiers, left = customers(rng)
    seen = tiers + noise * rng.random(len(ids)) if noise else tiers
    log = Transitions(seen, 0 * ids, np.ones(len(ids)), None, episodes=ids, terminated=left)
    assert len(log) == len(ids)
    for tier, rises in enumerate((0.2, 0.7)):
        borrowed = log.next_observations[log.truncated & (tiers == tier)]
        assert np.mean(borrowed >= 1) == pytest.approx(rises, abs=0.08)


@pytest.mark.parametrize(
    ("marks", "episodes", "terminated"),
    [
        ({}, [0, 1, 2, 3], [1, 1, 1, 1]),
        ({"terminated": [0, 1, 1, 0]}, [0, 0, 1, 2], [0, 1, 1, 0]),
        ({"terminated": [0, 0, 0, 1], "truncated": [0, 1, 0, 1]}, [0, 0, 1, 1], [0, 0, 0, 1]),
        ({"episodes": [5, 5, 6, 6], "truncated": [0, 1, 0, 0]}, [5, 5, 6, 6], [0, 0, 0, 1]),
        ({"outcomes": [None, "won", None, "lost"]}, [0, 0, 1, 1], [0, 1, 0, 1]),
    ],
)
def test_flags_alone_show_where_episodes_end(marks, episodes, terminated):
    log = Transitions(list("abab"), [0] * 4, [1] * 4, None, **marks)
    assert (log.episodes.tolist(), log.terminated.tolist()) == (episodes, terminated)
    assert (log.truncated == log.by_episode.is_last & ~log.terminated).all()


def test_truncation_parts_episodes_that_would_run_on():
    log = Transitions(["a", "a"], [0, 0], [1, 1], ["a", "b"], terminated=[0, 1], truncated=[1, 0])
    assert log.episodes.tolist() == [0, 1]


def ward(rng, home, patients=100):
    """Return rows of patients who wait, or are treated and go home, unless watching stops."""
    rows = []
    for patient in range(patients):
        state = rng.integers(3)
        for _ in range(rng.geometric(0.1)):
            treated = rng.random() < 0.3
            rows.append((patient, state, treated, state := home if treated else rng.integers(3)))
            if treated:
                break
    return np.array(rows).T


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_state_where_episodes_stop_and_nobody_acts_is_an_ending(has_ids):
    ids, states, treated, following = ward(np.random.default_rng(0), home=3)
    rewards = np.where(treated, -2, -1)
    log = Transitions(states, treated, rewards, following, episodes=ids if has_ids else None)
    assert log.terminated.tolist() == treated.tolist()


def test_episodes_that_happen_to_be_cut_off_in_new_states_have_not_ended():
    walks = np.random.default_rng(0).integers(1000, size=(200, 11))
    ids = np.arange(2000) // 10
    log = Transitions(walks[:, :-1].ravel(), 0 * ids, ids, walks[:, 1:].ravel(), episodes=ids)
    assert (log.counts.visits == 0).sum() > 10 and not log.terminated.any()


def test_continuous_episodes_of_several_lengths_must_say_whether_they_ended():
    ids = np.repeat(np.arange(6), [3, 5, 2, 4, 4, 1])
    x = np.c_[np.arange(len(ids)) + ids / 8, ids]
    columns = (x, 0 * ids, 0 * ids, x + np.array([1, 0]))
    with pytest.raises(ValueError, match="differ in length.*`terminated`"):
        Transitions(*columns, episodes=ids)
    assert Transitions(*columns, episodes=ids, terminated=0 * ids).truncated.sum() == 6


def ring(rewards, states=(0, 1)):
    """Return a log in which action 0 swaps two states and pays, and action 1 ends."""
    rng = np.random.default_rng(0)
    ends = rng.random(400) < 0.2
    sides = (np.cumsum(~ends) - ~ends) % 2
    paid = np.where(ends, 1, np.array(rewards)[sides])
    return Transitions(np.array(states)[sides], 1 * ends, paid, None, terminated=ends)


@pytest.mark.parametrize(
    ("log", "discount"),
    [
        (ring([0, 0]), 1),
        (ring([-1, -1]), 1),
        (ring([3, -3]), 1),
        (ring([3, -2]), 0.95),
        (ring([0, 0], (0.5, 1.5)), 1),
        (ring([1, 1], (0.5, 1.5)), None),
        (Transitions([0.5, 1.5] * 3, [0] * 6, [1] * 6, None, terminated=[0, 1] * 3), 1),
        (Transitions([0] * 5, [0] * 5, [1] * 5, None, terminated=[0, 1, 0, 0, 1]), 1),
        (Transitions([0, 1], [0, 0], [1, 1], [1, 0]), 0.95),
    ],
)
def test_rewards_count_in_full_wherever_their_total_is_plainly_bounded(log, discount):
    assert default_discount(log).value == discount
    assert ssbrl.BatchAgent(log).discount == (1 if discount == 1 else None)


def test_a_slow_cure_beats_a_quick_one_that_is_less_sure():
    course = [(day, "course", 0, day == 13) for day in range(14)]
    rows = [(0, "surgery", case % 10 < 6, True) for case in range(100)]
    for case in range(100):
        rows += [*course[:-1], (13, "course", case % 10 < 9, True)]
    days, actions, cured, ends = zip(*rows, strict=True)
    log = Transitions(days, actions, cured, None, terminated=ends)
    ssbrl.train(agent := ssbrl.ModelBasedMinimax(log), log, seed=0)
    assert agent.policy.predict(0)[0] == "course"


def test_single_decisions_over_continuous_states_need_no_discount():
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=300), rng.integers(2, size=300)
    log = Transitions(x, actions, x * actions, None)
    ssbrl.train(agent := ssbrl.LSPI(log, features=ssbrl.PolynomialFeatures(degree=1)), log)
    assert agent.policy.predict(np.array([[-1.0], [1.0]]))[0].tolist() == [0, 1]


@pytest.mark.parametrize("shows_in", ["rewards", "successors", "neither"])
def test_logged_chances_weigh_the_counts_only_where_the_logger_saw_more(shows_in):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    chance = expit(2 * x).clip(0.1, 0.9)
    treated = rng.random(len(x)) < chance
    effects = 0.3 * treated - 2 * x * (shows_in != "neither") + rng.normal(size=len(x))
    by_reward = shows_in != "successors"
    counts = Transitions(
        1 * (x > 0),
        1 * treated,
        effects * by_reward,
        0 * treated,
        terminated=by_reward | (effects > 0),
        probabilities=np.where(treated, chance, 1 - chance),
    ).counts
    gains = np.diff(counts.table(counts.rewards if by_reward else counts.ending)[:, :, 0])
    assert gains.mean() == pytest.approx(0.3 if by_reward else 0.054, rel=0.4)
    assert (counts.weights == 1).all() == (shows_in == "neither")
    assert_allclose(counts.tries, np.bincount(2 * (x > 0) + treated))


def test_a_move_that_a_well_visited_state_of_a_game_never_shows_is_not_on_offer():
    rows = [("full", x, y) for x in "abc" for y in "abc"] + [("low", "a", y) for y in "ab"] * 10
    states, actions, replies = zip(*rows, ("rare", "a", "a"), strict=True)

    def masks(**options):
        log = Transitions(states, actions, [0] * len(states), None, **options)
        return [mask.sum(axis=1).tolist() for mask in log.counts.masks]

    assert masks(opponent_actions=replies) == [[3, 1, 3], [3, 2, 3]]
    assert masks(opponent_actions=replies, opponent_masks=np.ones((30, 3)))[1] == [3, 3, 3]
    assert masks()[0] == [3, 3, 3]


def test_a_next_state_has_the_mask_of_the_row_that_acts_in_it():
    frame = pd.DataFrame({"x": [0.5, 1.5, np.nan, 3.5]})
    log = Transitions(frame[:3], [0] * 3, [0] * 3, frame[1:], masks=[[1, 0], [1, 1], [1, 0]])
    assert log.next_masks.tolist() == [[1, 1], [1, 0], [1, 1]]
