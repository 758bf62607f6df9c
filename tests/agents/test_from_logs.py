"""The two model-based learners on logs, against exact answers and the plain alternatives."""

from itertools import product

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import ssbrl
from benchmarks import from_logs
from benchmarks import logged_problems as problems
from ssbrl.agents.offline.policy_iteration import PolicyIteration

MACHINE = [
    ("new", "run", 5, "worn", False),
    ("worn", "run", 1, "worn", False),
    ("worn", "run", -20, "worn", True),
    ("worn", "fix", -1, "new", False),
]
CYCLE = ssbrl.Preference([[0, -1, 2], [1, 0, -1], [-2, 1, 0]], labels=["rock", "paper", "blade"])
SUCCESS = ssbrl.Preference.dominance([0, 1], labels=[False, True])


def log_of(rows, **options):
    *columns, terminated = zip(*rows, strict=True)
    if len(columns) == 5:
        options["opponent_actions"] = columns.pop(2)
    return ssbrl.Transitions(*columns, terminated=terminated, **options)


def fitted(log, **options):
    agent = ssbrl.ModelBasedMinimax(log, **options)
    return agent, ssbrl.train(agent, log, seed=0)


def unbeaten(log, preference, **options):
    ssbrl.train(agent := ssbrl.ModelBasedSSB(log, preference=preference), log, **options)
    return agent


def throws(outcomes, actions, starts=None, **options):
    starts = starts or [0] * len(actions)
    ends = {"terminated": [True] * len(actions), "outcomes": outcomes}
    return ssbrl.Transitions(starts, actions, None, starts, **ends, **options)


def test_small_logs_give_better_policies_than_the_better_of_copying_and_counting():
    ratios = []
    for name, errors in product(("wandering MDP", "staged MDP", "tennis"), (0.1, 1.0)):
        rows = []
        for seed in range(8):
            model = from_logs.PROBLEMS[name](seed)
            log = problems.logged(model, 300, *problems.players(model, errors), seed=seed)
            rows.append(from_logs.losses(model, log))
        ours, *rivals = np.mean(rows, axis=0)
        assert ours < max(rivals) * 0.8
        ratios.append(ours / min(rivals))
    # Eight logs fix one ratio only to about 0.25, but the mean of them all to about 0.07.
    assert max(ratios) < 2
    assert np.mean(ratios) < 0.9


def test_caution_yields_to_plain_evidence():
    agent, _ = fitted(log_of(MACHINE), discount=0.95)
    assert_allclose(agent.policy.distribution("worn"), [1, 0])  # fix, run
    # The logger knows best, by a little, in 300 states, and is plainly wrong in one.
    rng, rows = np.random.default_rng(0), []
    for state in range(301):
        for action, tries in enumerate((90, 10)):
            mean = 3.0 * action if state == 300 else -0.2 * action
            rows += [(state, action, reward, 0, True) for reward in rng.normal(mean, 1, tries)]
    departures = fitted(log_of(rows), discount=1)[0].policy.probabilities[:, 1]
    assert departures[300] == 1
    assert departures[:300].sum() <= 3


def test_a_lucky_try_does_not_unseat_an_experts_choice():
    rows = [(state, 0, float(k < 8), 0, True) for state in range(20) for k in range(10)] * 3
    rows += [(state, 1, float(state < 6), 0, True) for state in range(20)]
    assert problems.counted(log := log_of(rows, discount=1))[:, 1].sum() == 6
    assert not fitted(log)[0].policy.probabilities[:, 1].any()


def test_a_distant_prize_is_found_though_most_states_are_seen_once():
    # Action 1 leads along a corridor to the prize. Action 0 leaves for a state never acted in.
    rows = [(k, 1, 1e3 * (k == 149), k + 1, k == 149) for k in range(150)]
    rows += [(k, 0, 0.0, 151 + k, False) for k in range(150)]
    rows += [(140, 1, 0.0, 141, False)] * 20 + [(140, 1, 0.0, 139, False)]
    assert fitted(log_of(rows), discount=0.9)[0].policy.probabilities[:150, 1].all()


def test_the_offset_of_rewards_changes_nothing():
    log, tables = ssbrl.sample(gym.make("ssbrl/GarnetMG-v0", states=10), 200, seed=0), []
    for offset in (0, 1e5):
        columns = (log.observations, log.actions, log.rewards + offset, log.next_observations)
        shifted = ssbrl.Transitions(*columns, opponent_actions=log.opponent_actions, discount=0.9)
        tables.append(fitted(shifted)[0].policy.probabilities)
    assert_allclose(*tables, atol=1e-4)


@pytest.mark.parametrize("replies", [1, 3])
@pytest.mark.parametrize("episodes", [3, 40])
def test_at_a_discount_of_1_values_stay_within_the_payoffs(episodes, replies):
    for seed in range(4):
        model = problems.wandering(seed, states=12, replies=replies)
        log = problems.logged(model, episodes, *problems.players(model, 0.2), seed=seed)
        values = np.array(fitted(log)[1]["value"])
        assert ((values >= 0) & (values <= 1)).all()


@pytest.mark.parametrize("discount", [1, 0.99])
def test_a_loop_that_pays_nothing_is_left_though_the_logger_favours_it(discount):
    rows = [(0, "wait", 0, 0, False)] * 50 + [(0, "bet", k % 2, 0, True) for k in range(10)]
    assert fitted(log_of(rows), discount=discount)[0].policy.distribution(0)[0] > 0.1
    log = log_of(rows, outcomes=[row[2] if row[-1] else None for row in rows])
    assert unbeaten(log, ssbrl.Preference.dominance([0, 1])).policy.distribution(0)[0] > 0.1


@pytest.mark.parametrize(
    "rows",
    [
        [("a", "spin", 1, "a", False), ("a", "quit", 0, "a", True)],
        [("a", "spin", 1, "a", False)] * 200 + [("a", "quit", k % 2, "a", True) for k in range(50)],
        [("b", "go", 0, "a", False), ("b", "go", 0, "b", True), *[("a", "go", -1, "a", False)] * 9],
        [("a", 0, "spin", -1, "a", False), ("a", 0, "quit", 0, "a", True)],
    ],
)
def test_an_unbounded_value_is_refused(rows):
    with pytest.raises(ValueError, match="for ever.*discount below 1"):
        fitted(log_of(rows), discount=1)
    fitted(log_of(rows), discount=0.9)


def test_a_loop_that_may_be_luck_is_not_taken_for_an_unbounded_value():
    rows = [(0, 0, 1, 0, k % 4 == 0) for k in range(200)] + [(0, 1, 1, 0, False)]
    rows += [(0, 0, 1, 1, False), (1, 0, -1, 1, False)]  # An episode is cut off in a new state.
    assert fitted(log_of(rows), discount=1)[1]["value"][-1] < 10


def test_a_game_logged_without_its_masks_is_still_learnt():
    rows = []
    for seed in range(3):
        model = from_logs.PROBLEMS["game of turns"](seed)
        log = problems.logged(model, 3_000, seed=seed)
        columns = (log.observations, log.actions, log.rewards, log.next_observations)
        rest = {"terminated": log.terminated, "opponent_actions": log.opponent_actions}
        bare = ssbrl.Transitions(*columns, **rest, observation_space=log.observation_space)
        rows.append([ssbrl.exploitability(model, x) for x in (fitted(bare, discount=1)[0], None)])
    ours, uniform = np.mean(rows, axis=0)
    assert ours < uniform / 4


@pytest.mark.parametrize("name", ["nim(pile_sizes=3;4)", "oshi_zumo(coins=5,size=1,min_bid=1)"])
def test_a_game_with_illegal_moves_is_learnt_from_a_file_that_does_not_list_them(name, tmp_path):
    pytest.importorskip("pyspiel")
    game = ssbrl.from_openspiel(name, discount=1)
    frame = ssbrl.collect(ssbrl.ModelEnv(game), steps=20_000, seed=0).to_frame()
    frame.filter(regex="^(?!.*available)").to_csv(tmp_path / "log.csv", index=False)
    log = ssbrl.Transitions.read(tmp_path / "log.csv")
    states, learnt = np.unique(log.observations), fitted(log)[0].policy
    table = game.mask / game.mask.sum(axis=1, keepdims=True)
    table[states] = 0
    moves = log.action_space.start + np.arange(log.action_space.n)
    table[np.ix_(states, moves)] = [learnt.distribution(state) for state in states]
    assert ssbrl.exploitability(game, table) < 0.02


def test_in_a_sparse_game_without_noise_the_cells_that_were_tried_stay_as_logged():
    rng = np.random.default_rng(0)
    states, actions, replies = rng.integers(30, size=600), *rng.geometric(0.5, (2, 600)).clip(1, 5)
    rewards = rng.normal(size=(30, 6, 6))[states, actions, replies]
    counts = log_of(zip(states, actions, replies, rewards, states, states >= 0, strict=True)).counts
    (fit := PolicyIteration(counts, counts.visits > 0, 1, "avoid")).step()
    scores, errors, _ = fit.targets.measured
    assert_allclose(fit.games.means[errors < np.inf], scores[errors < np.inf], atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_any_tiny_log_gives_policies_and_values_that_the_rewards_allow(seed):
    rng = np.random.default_rng(seed)
    for size in (1, 3, 12):
        states, actions, replies, following = rng.integers(
            rng.integers(1, 4, (4, 1)), size=(4, size)
        )
        rewards = rng.integers(-1, 2, size) * rng.choice([1e-200, 1, 1e200])
        ends, discount = rng.random(size) < 0.3, rng.choice([0, 0.5, 0.999])
        opponent = replies if seed % 2 else None
        log = ssbrl.Transitions(
            states, actions, rewards, following, terminated=ends, opponent_actions=opponent
        )
        agent, history = fitted(log, discount=discount, unseen=rng.choice(["avoid", "allow"]))
        assert_allclose(agent.policy.probabilities.sum(axis=1), 1)
        assert np.abs(history["value"]).max() <= 1.001 * np.abs(rewards).max() / (1 - discount)


def test_logged_probabilities_undo_what_the_logger_saw_beyond_the_state():
    rng = np.random.default_rng(0)
    severity = rng.normal(size=20_000)
    chances = expit(2 * severity).clip(0.1, 0.9)
    treated = rng.random(len(severity)) < chances
    rewards = 0.3 * treated - 2 * severity + rng.normal(size=len(severity))
    states, ends = (severity > 0).astype(int), np.ones(len(severity), bool)
    for probabilities, best in ((np.where(treated, chances, 1 - chances), 1), (None, 0)):
        rest = {"terminated": ends, "outcomes": rewards > 0, "probabilities": probabilities}
        log = ssbrl.Transitions(states, treated.astype(int), rewards, states, **rest)
        for agent in (fitted(log)[0], unbeaten(log, SUCCESS)):
            assert agent.policy.probabilities[:, best].min() > 0.5


def test_a_total_that_the_state_forgets_is_refused():
    actions = np.random.default_rng(0).integers(2, size=(500, 3))
    totals, rows = actions.sum(axis=1).repeat(3), np.arange(actions.size)
    columns = (rows % 3, actions.ravel(), totals * (rows % 3 == 2), None)
    log = ssbrl.Transitions(*columns, episodes=rows // 3, outcomes=totals)
    with pytest.raises(ValueError, match="not Markov"):
        unbeaten(log, ssbrl.Preference.dominance(range(4)))
    with pytest.raises(ValueError, match="not Markov.*FittedQ"):
        fitted(log)


def test_customers_who_are_no_longer_watched_keep_their_worth():
    # Action 0 pays 1 and loses one customer in ten. Action 1 pays 1.6, and loses two.
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=40_000)
    left = rng.random(len(actions)) < 0.1 + 0.1 * actions
    is_last = left | (rng.random(len(actions)) < 0.3)
    columns = (0 * actions, actions, 1 + 0.6 * actions, None)
    log = ssbrl.Transitions(*columns, terminated=left, episodes=is_last.cumsum() - is_last)
    agent, history = fitted(log)
    assert agent.policy.probabilities[0, 0] == 1
    assert history["value"][-1] == pytest.approx(10, rel=0.1)


def test_a_fit_goes_on_until_news_of_a_distant_prize_has_arrived():
    rows = [(k, "go", 100 * (k == 99), k + 1, k == 99) for k in range(100)]
    noisy = np.random.default_rng(0).normal(2, 1, (100, 5))
    rows = 5 * rows + [(k, "stop", paid, k, True) for k in range(100) for paid in noisy[k]]
    agent, history = fitted(log_of(rows, episodes=False))
    assert agent.policy.probabilities[:100, 0].all()
    assert (history.status, history["value"][-1]) == ("converged", pytest.approx(100, rel=0.1))
    log = log_of(rows, outcomes=[row[2] == 100 if row[-1] else None for row in rows])
    assert unbeaten(log, SUCCESS).policy.probabilities[:100, 0].prod() > 0.99


def test_more_clicks_outrank_fewer_among_many_rare_rivals():
    actions = np.repeat(range(22), [300, 280] + [20] * 20)
    clicks, states = np.isin(range(len(actions)), [0, 1, 2, 3, 300]), 0 * actions
    ends = {"terminated": states == 0, "outcomes": clicks}
    log = ssbrl.Transitions(states, actions, 1.0 * clicks, states, **ends)
    for agent in (fitted(log)[0], unbeaten(log, SUCCESS)):
        assert agent.policy.probabilities[0, 0] > 0.99


def test_rows_that_seldom_repeat_are_not_counted_as_states():
    rows = np.arange(300)
    people = pd.DataFrame({"age": rows % 61, "income": rows * 7 % 299})
    ends = {"terminated": rows >= 0, "outcomes": rows % 3 == 0}
    log = ssbrl.Transitions(people, rows % 2, rows % 3, people, **ends)
    for learn in (fitted, lambda log: unbeaten(log, SUCCESS)):
        with pytest.raises(ValueError, match="seldom repeat.*FittedQ"):
            learn(log)


def test_a_log_of_outcomes_alone_points_to_the_other_learner():
    with pytest.raises(ValueError, match="no rewards.*ModelBasedSSB"):
        fitted(throws(["rock", "paper"], [0, 1]), discount=1)


def test_ssb_from_a_log_loses_a_quarter_of_what_the_logger_does():
    assert not next(from_logs.outcomes(range(4))).is_short


def test_ssb_from_a_log_finds_the_known_mix_and_keeps_it(tmp_path):
    log = throws(["blade", "paper", "rock"] * 5, [0, 1, 2] * 5)
    agent = unbeaten(log, CYCLE)
    assert_allclose(agent.policy.probabilities, [[0.25, 0.5, 0.25]], atol=1e-4)
    ssbrl.save(agent, tmp_path / "agent")
    assert (ssbrl.load(tmp_path / "agent").policy.probabilities == agent.policy.probabilities).all()
    by_length = unbeaten(log, lambda x, y: np.sign(len(y) - len(x)))
    assert by_length.policy.predict(0)[0] == 2


def test_ssb_from_a_log_resumes(tmp_path):
    log = problems.logged(model := problems.cyclic_outcomes(0), 200, seed=0)
    unbeaten(log, model.preference, iterations=2, checkpoint=tmp_path / "run")
    resumed = unbeaten(log, model.preference, iterations=4, checkpoint=tmp_path / "run")
    whole = unbeaten(log, model.preference, iterations=4)
    assert_allclose(resumed.policy.probabilities, whole.policy.probabilities)


def test_ssb_from_a_log_stays_with_an_expert_against_a_lucky_try():
    starts = [state for state in range(20) for _ in range(31)]
    wins = [k < 24 or (k == 30 and state < 6) for state in range(20) for k in range(31)]
    log = throws(wins, ([0] * 30 + [1]) * 20, starts)
    agent = unbeaten(log, SUCCESS)
    assert agent.policy.probabilities[:, 1].max() < 1e-6


def test_ssb_from_a_log_keeps_an_experts_mix_that_only_noise_would_change():
    dice, best = np.array([[3, 1, 1], [1, 3, 1], [1, 1, 3]]) / 5, np.array([0.125, 0.75, 0.125])
    model, rows = ssbrl.OutcomeMDP(np.c_[np.zeros(3), dice][None], CYCLE), []
    for seed in range(8):
        log = problems.logged(model, 400, best[None], seed=seed)
        shown = np.bincount(
            log.actions * 3 + log.outcome_positions(CYCLE.labels)[log.outcome_numbers]
        )
        counts = np.c_[np.zeros(3), shown.reshape(3, 3)]
        counted = ssbrl.solve(ssbrl.OutcomeMDP([counts / counts.sum(1)[:, None]], CYCLE))
        rows.append([ssbrl.exploitability(model, x) for x in (unbeaten(log, CYCLE), counted)])
    ours, counting = np.mean(rows, axis=0)
    assert ours < 0.7 * counting


def test_ssb_from_a_log_compares_like_with_like():
    # Among severe cases, a sure rank 1 beats 0 or 4. Against the mild cases' 2, only 4 can win.
    starts = ["mild"] * 400 + ["severe"] * 400
    ranks = [2] * 400 + [1, 0] * 120 + [1, 4] * 80
    for same_start, best in ((True, "A"), (False, "B")):
        log = throws(ranks, ["A", "B"] * 400, starts, same_start=same_start)
        policy = unbeaten(log, ssbrl.Preference.dominance(range(5))).policy
        assert policy.distribution("severe")["AB".index(best)] > 0.99


def test_ssb_from_a_log_asks_a_judge():
    judge = ssbrl.Judge(lambda x, y: x - y, labels=[0, 1, 2], budget=40, seed=0)
    agent = unbeaten(throws([1, 2, 0] * 5, [0, 1, 2] * 5), judge)
    assert (agent.policy.probabilities.argmax(), judge.asked) == (1, 40)


def test_ssb_from_a_log_names_what_is_missing():
    log = throws(["rock", "lizard"], [0, 1])
    with pytest.raises(ValueError, match="Pass preference="):
        ssbrl.ModelBasedSSB(log)
    with pytest.raises(ValueError, match="lizard"):
        unbeaten(log, CYCLE)
    with pytest.raises(ValueError, match="On a log, leave them out"):
        unbeaten(log, CYCLE, steps=10)
    with pytest.raises(ValueError, match="no outcomes.*column `outcome`"):
        unbeaten(log_of(MACHINE), CYCLE)
