"""FittedQ on tables whose best policies are known."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import ssbrl
from benchmarks.cohorts import Cohort, Dice, Duel
from benchmarks.plain_fitted_q import boosting, plain_fitted_q, ridge
from ssbrl.agents.fitted.distillation import short_rule


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def log_of(frame, columns):
    roles = {"observation": list(columns)} | ({"episode": "person"} if "person" in frame else {})
    return ssbrl.Transitions.from_frame(frame, columns=roles)


def trained(log, **options):
    ssbrl.train(agent := ssbrl.FittedQ(log, **options), log, seed=0)
    return agent


def loss(cohort, policy):
    return cohort.loss(lambda rows: policy.predict(rows)[0], 1_000)


def numbers(rows, rng):
    return pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "y"])


def higher(x, y):
    return np.sign(x - y)


def test_it_beats_plain_fitted_q_over_visits_whose_rewards_mislead_and_are_shifted():
    cohort = Cohort(0, "steps", visits=2)
    frame = cohort.log(2_500, 0)
    rivals = [cohort.loss(plain_fitted_q(cohort, frame, fit), 1_000) for fit in (ridge, boosting)]
    agent = trained(log_of(frame.assign(reward=frame.reward + 1_000), cohort.columns))
    assert loss(cohort, agent.policy) < min(rivals)


def test_it_gives_everyone_the_best_action_where_the_rows_do_not_matter():
    cohort = Cohort(0, "constant")
    agent = trained(log_of(cohort.log(2_000, 0), cohort.columns))
    assert loss(cohort, agent.policy) < 0.1 * cohort.loss(None, 1_000)


def test_it_follows_an_expert_whose_reasons_the_rewards_barely_show(rng):
    rows = numbers(1_000, rng)
    best = (np.sin(3 * rows.x) > 0).to_numpy()
    taken = best ^ (rng.random(1_000) < 0.1)
    log = ssbrl.Transitions(rows, 1 * taken, 0.5 * (taken == best) + rng.normal(size=1_000), None)
    assert np.mean(trained(log).policy.predict(rows)[0] == best) > 0.9


def test_a_lucky_run_of_a_seldom_tried_action_is_not_enough(rng):
    # Twelve tries of action 2 paid 0.45 more than 400 of action 1, which is one standard error.
    actions, luck = np.repeat([0, 1, 2], [200, 400, 12]), rng.choice([-1.5, 1.5], 612)
    luck -= pd.Series(luck).groupby(actions).transform("mean").to_numpy()
    log = ssbrl.Transitions(0 * actions, actions, np.array([-1, 0, 0.45])[actions] + luck, None)
    assert trained(log).policy.predict(0)[0] == 1


def test_it_keeps_to_a_logger_who_never_tried_anything_else(rng):
    rows = numbers(500, rng)
    log = ssbrl.Transitions(rows, 1 * (rows.x > 0), rng.normal(size=500) - 2 * rows.x, None)
    assert np.mean(trained(log).policy.predict(rows)[0] == (rows.x > 0)) > 0.9


def test_logged_probabilities_undo_what_the_columns_leave_out(rng):
    hidden = rng.normal(size=6_000)
    chance = expit(2 * hidden).clip(0.1, 0.9)
    treated = rng.random(6_000) < chance
    steps = (1 * (hidden > 0), 1 * treated, 0.3 * treated - 2 * hidden, None)
    log = ssbrl.Transitions(*steps, probabilities=np.where(treated, chance, 1 - chance))
    assert trained(log).policy.predict([0, 1])[0].tolist() == [1, 1]
    assert trained(ssbrl.Transitions(*steps)).policy.predict([0, 1])[0].tolist() == [0, 0]


def test_a_first_step_is_valued_by_the_best_second_even_where_episodes_are_cut_off(rng):
    # To go on costs 1, and then the right guess pays 3 and the wrong one -3. The logger guesses.
    count = 600
    first, guess = rng.integers(2, size=(2, count))
    starts, seconds = numbers(count, rng).assign(step=0), numbers(count, rng).assign(step=1)
    is_seen = (first == 1) & (rng.random(count) < 0.3)
    paid = np.where(guess == (seconds.x > 0), 3, -3)
    log = ssbrl.Transitions(
        pd.concat([starts, seconds[is_seen]]),
        np.r_[first, guess[is_seen]],
        np.r_[-first, paid[is_seen]],
        pd.concat([seconds, seconds[is_seen]]),
        terminated=np.r_[first == 0, is_seen[is_seen]],
        episodes=np.r_[np.arange(count), np.flatnonzero(is_seen)],
    )
    assert trained(log, discount=1).policy.predict(starts)[0].mean() > 0.9


def test_a_policy_and_its_rule_take_the_best_action_that_is_on_offer(rng):
    masks = np.ones((600, 3), dtype=bool)
    masks[:, 2] = rng.random(600) < 0.3
    actions, rows = rng.integers(masks.sum(axis=1)), numbers(600, rng)
    log = ssbrl.Transitions(rows, actions, actions + rng.normal(0, 0.1, 600), None, masks=masks)
    rule = short_rule(policy := trained(log).policy, log, 2)
    for each in (policy, rule):
        assert_array_equal(each.predict(rows, action_masks=masks)[0], 1 + masks[:, 2])
    assert str(rule) == "2, failing that 1"


def test_both_players_of_a_game_mix_by_the_row_and_so_does_a_rule():
    duel = Duel(0)
    log, rows = log_of(duel.log(4_000, 0), duel.columns), duel.log(500, 1)
    agent, payoffs = trained(log), duel.payoffs(rows)
    value = ssbrl.solve_matrix_games(payoffs)[0].mean()
    assert value - duel.worst_case(rows, agent.policy.distribution(rows)) < 0.04
    dives = agent.opponent_policy.distribution(rows)
    assert np.einsum("nab,nb->na", payoffs, dives).max(axis=1).mean() - value < 0.06
    rule = short_rule(agent.policy, log, 2)
    assert value - duel.worst_case(rows, rule.distribution(rows)) < 0.06


def test_a_game_is_not_staked_on_a_lucky_action(rng):
    # Each shot scores two kicks in three, but the first happened to score eight of its ten.
    shots, dives = np.repeat(np.arange(4), [10, 60, 60, 60]), np.arange(190) % 2
    goals = np.where(shots, np.arange(190) // 2 % 3 > 0, np.arange(190) < 8)
    log = ssbrl.Transitions(0 * shots, shots, 1.0 * goals, None, opponent_actions=dives)
    assert trained(log).policy.distribution(0)[0] < 0.7


def test_a_rule_plays_either_side_of_a_game_of_turns(rng):
    # The mover gains 1 by guessing the sign of x.
    rows = numbers(800, rng).assign(mover=np.arange(800) % 2)
    guess, mover = rng.integers(2, size=800), rows.mover.to_numpy()
    masks = [np.c_[np.ones(800), mover == player] > 0 for player in (0, 1)]
    log = ssbrl.Transitions(
        rows,
        guess * (1 - mover),
        (guess == (rows.x > 0)) * (1 - 2 * mover),
        None,
        opponent_actions=guess * mover,
        masks=masks[0],
        opponent_masks=masks[1],
    )
    agent = trained(log, depth=1)
    for rule in (agent.policy, agent.opponent_policy):
        assert np.mean(rule.predict(rows)[0] == (rows.x > 0)) > 0.95


def test_a_rule_speaks_in_the_logs_words_and_plays_new_people_once_saved(rng, tmp_path):
    wards = rng.choice(["east", "north", "south", "west"], 1_000, p=[0.1, 0.4, 0.1, 0.4])
    rows = pd.DataFrame({"ward": wards, "age": rng.integers(20, 80, 1_000)})
    rows["age"] = rows.age.where(rng.random(1_000) < 0.9)
    is_drug = rng.random(1_000) < 0.5
    gain = np.where(np.isin(wards, ["east", "south"]), 5, np.where(rows.age > 60, 1, -1))
    log = ssbrl.Transitions(rows, np.where(is_drug, "drug", "rest"), is_drug * gain, None)
    policy = trained(log, depth=3).policy
    assert [line.split("  (")[0] for line in str(policy).splitlines()] == [
        "if ward is east or south:",
        "    drug",
        "if ward is neither east nor south:",
        "    if age > 60:",
        "        drug",
        "    if age <= 60 or blank:",
        "        rest",
    ]
    new = pd.DataFrame({"age": [70, None, 30, 30], "ward": ["new", "west", None, "east"], "id": 0})
    for each in (policy, trained(log).policy):
        ssbrl.save(each, tmp_path / "policy")
        actions, _ = ssbrl.load(tmp_path / "policy").predict(new)
        assert actions[[0, 1, 3]].tolist() == ["drug", "rest", "drug"]
    assert policy.predict(new.iloc[2].to_dict())[0] == "rest"


@pytest.mark.parametrize("people", [1, 2, 7])
def test_a_tiny_log_gives_a_policy(people):
    cohort = Cohort(0, visits=2)
    agent = trained(log_of(cohort.log(people, 0), cohort.columns), depth=1)
    assert_allclose(agent.policy.distribution(cohort.log(5, 1)).sum(axis=1), 1)


def test_it_mixes_where_the_outcomes_form_a_cycle():
    dice = Dice()
    log, rows = log_of(dice.log(4_000, 0), dice.columns), dice.log(500, 1)
    policy = trained(log, preference=higher).policy
    for each in (policy, short_rule(policy, log, 1)):
        assert dice.exploitability(rows, each.distribution(rows)) < 0.05


def test_a_preference_over_several_steps_takes_the_likelier_win_and_not_the_higher_mean(rng):
    # The first step is a sure 1 or a 20% chance of 10, and the second keeps it by a right guess.
    count = 600
    gamble, guess = rng.integers(2, size=(2, count))
    starts, seconds = numbers(count, rng).assign(step=0), numbers(count, rng).assign(step=1)
    seconds["held"], starts["held"] = np.where(gamble, 10 * (rng.random(count) < 0.2), 1), 0
    won = seconds.held * (guess == (seconds.x > 0))
    log = ssbrl.Transitions(
        pd.concat([starts, seconds]),
        np.r_[gamble, guess],
        None,
        None,
        episodes=np.tile(np.arange(count), 2),
        outcomes=np.tile(won, 2),
    )
    policy = trained(log, preference=higher).policy.seed(0)
    assert policy.predict(starts)[0].mean() < 0.1
    holders = seconds[seconds.held == 1]
    assert np.mean(policy.predict(holders)[0] == (holders.x > 0)) > 0.9


def test_what_it_cannot_learn_from_is_refused():
    dice, game = Dice(), gym.make("ssbrl/GarnetMG-v0")
    log = log_of(dice.log(20, 0), dice.columns)
    with pytest.raises(ValueError, match="outcomes and no rewards"):
        trained(log)
    with pytest.raises(ValueError, match="Outcomes are not discounted"):
        ssbrl.FittedQ(log, preference=higher, discount=0.9)
    with pytest.raises(ValueError, match="too much to ask of a Judge"):
        ssbrl.FittedQ(log, preference=ssbrl.Judge(higher, labels=[1, 2], budget=10))
    with pytest.raises(ValueError, match="played for its rewards"):
        ssbrl.FittedQ(game, preference=higher)
    pairs = np.arange(200)
    with pytest.raises(ValueError, match="40,400 in each of 200 rows"):
        trained(ssbrl.Transitions(pairs / 7, pairs, pairs, None, opponent_actions=pairs))
    with pytest.raises(ValueError, match="this is a model"):
        trained(ssbrl.model_of(game))


def test_the_bar_says_what_a_fit_is_busy_with(rng, capsys):
    log = ssbrl.Transitions(numbers(30, rng), rng.integers(2, size=30), rng.random(30), None)
    ssbrl.train(ssbrl.FittedQ(log), log, progress=True)
    assert "Fitting the effects" in capsys.readouterr().err


def test_it_goes_on_until_a_far_prize_reaches_the_start(rng):
    # Twenty steps lead to 100, and stopping pays 2. The rows are unrelated, so no return tells.
    steps, goes = np.repeat(np.arange(20), 100), np.arange(2_000) % 2
    is_last, blur = steps == 19, rng.normal(size=(2, 2_000))
    log = ssbrl.Transitions(
        np.c_[steps, blur[0]],
        goes,
        np.where(goes, 100 * is_last, 2),
        np.c_[steps + goes, blur[1]],
        terminated=is_last | (goes == 0),
        episodes=False,
    )
    ssbrl.train(agent := ssbrl.FittedQ(log, discount=1), log, iterations=14, seed=0)
    assert agent.policy.predict(log.observations)[0].all()
