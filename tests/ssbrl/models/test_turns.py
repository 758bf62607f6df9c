"""Games in turns, against the same games written with pairs of actions, and known values."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl.envs.vector_env import ModelVectorEnv

SIZES = (2, 3)


def random_game(seed, discount, sizes=SIZES):
    """Return one game twice: declared in turns, and with a table of pairs."""
    rng = np.random.default_rng(seed)
    movers, following = rng.integers(2, size=12), rng.integers(12, size=(12, 3, 2))
    rewards, offered = rng.normal(size=(12, 3)), rng.random((12, 3)) < 0.7
    offered[np.arange(12), rng.integers(2, size=12)] = True

    def step(state, action):
        if offered[state, action]:
            onward = [(0.4, int(each), rewards[state, action]) for each in following[state, action]]
            return [*onward, (0.2, ssbrl.End())]
        return None

    def at_once(state, *pair):
        return None if pair[1 - movers[state]] else step(state, pair[movers[state]])

    shared = {"actions": sizes[0], "discount": discount, "opponent_actions": sizes[1]}
    start = dict.fromkeys(range(12), 1 / 12)
    turns = ssbrl.MarkovGame.from_step(start, step, to_move=movers.__getitem__, **shared)
    return turns, ssbrl.MarkovGame.from_step(start, at_once, **shared)


def from_table(table, discount=1, **options):
    """Return the game whose states, (mover, name), each list their actions' entries."""
    return ssbrl.MarkovGame.from_step(
        next(iter(table)),
        lambda state, action: table[state][action] if action < len(table[state]) else None,
        2,
        discount,
        to_move=lambda state: state[0],
        **options,
    )


@pytest.mark.parametrize("sizes", [(2, 3), (3, 2), (3, 3)])
@pytest.mark.parametrize("discount", [0.9, 1])
def test_it_is_solved_and_measured_like_its_table_of_pairs(sizes, discount):
    turns, pairs = random_game(sum(sizes), discount, sizes)
    assert turns.transitions.shape == (12 * 3, 12)
    assert_array_equal(turns.mask, pairs.mask)
    assert_array_equal(turns.opponent_mask, pairs.opponent_mask)
    expected = ssbrl.solve(pairs, tol=1e-11).values
    for method in ("newton", "shapley", "hoffman_karp", "filar_tolwinski"):
        solution = ssbrl.solve(turns, method=method)
        assert np.abs(solution.values - expected).max() <= solution.gap + 1e-10
        for player, policy in enumerate((solution.policy, solution.opponent_policy)):
            assert ssbrl.exploitability(pairs, policy, player=player) < 1e-7
    for player, size in enumerate(sizes):
        policy = np.random.default_rng(player).dirichlet(np.ones(size), 12)
        for measure in (ssbrl.exploitability, ssbrl.policy_error):
            own, other = (measure(game, policy, player=player) for game in (turns, pairs))
            assert own == pytest.approx(other)
            assert own > 0.01
        seated = [
            ssbrl.AgainstOpponent(ssbrl.ModelEnv(game), policy, player=1 - player)
            for game in (turns, pairs)
        ]
        assert_allclose(*(ssbrl.solve(env).values for env in seated), atol=1e-7)


@pytest.mark.parametrize("steps", [300, 6_000], ids=["stepped", "compiled"])
def test_it_is_logged_and_learnt_like_its_table_of_pairs(steps):
    games = random_game(0, 0.9)
    played = [ssbrl.collect(ssbrl.ModelEnv(game), steps=steps, seed=0) for game in games]
    for own, other in (played, [ssbrl.sample(game, steps, seed=0) for game in games]):
        assert own.to_frame().equals(other.to_frame())
    agent = ssbrl.LSPI(games[0])
    ssbrl.train(agent, games[0])
    assert ssbrl.exploitability(games[1], agent.opponent_policy, player=1) < 1e-6


def test_the_player_who_waits_is_ignored_by_each_kind_of_env():
    game = from_table(
        {
            (1, "a"): [[(1, (0, "b"), 1)], [(1, (0, "b"), 2)]],
            (0, "b"): [[(1, None, 3)], [(1, None, 4)]],
        }
    )
    env, many = ssbrl.ModelEnv(game), ModelVectorEnv(lambda: ssbrl.ModelEnv(game), 4)
    assert np.array(env.reset(seed=0)[1]["action_mask"]).tolist() == [[1, 0], [1, 1]]
    assert [env.step(pair)[1:3] for pair in ([1, 0], [0, 1])] == [(1, False), (3, True)]
    many.reset(seed=0)
    every = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert [many.step(every)[1].tolist() for _ in range(2)] == [[1, 2, 1, 2], [3, 3, 4, 4]]
    parallel = ssbrl.to_parallel_env(game)
    parallel.reset(seed=0)
    assert parallel.step({"player_0": 0, "player_1": 1})[1] == {"player_0": 2, "player_1": -2}
    seat = gym.wrappers.TimeLimit(ssbrl.AgainstOpponent(env, [[0, 1], [1, 0]]), 5)
    judged = ssbrl.WithOutcomes(
        seat,
        lambda episode: episode.total_reward,
        ssbrl.Preference.dominance([5, 6], labels=[5, 6]),
    )
    assert ssbrl.outcome_distribution(judged, None).tolist() == [0.5, 0.5]


def test_pig_to_ten_agrees_with_openspiels():
    def pig(state, action):
        player, own, other, total = state
        if action == 1:
            return [(1, (1 - player, other, own + total, 0))]
        rolled = [
            (1 / 6, (player, own, other, more)) if own + more < 10 else (1 / 6, None, 1 - player)
            for more in range(total + 2, total + 7)
        ]
        return [(1 / 6, (1 - player, other, own, 0)), *rolled]

    game = ssbrl.MarkovGame.from_step((0, 0, 0, 0), pig, 2, 1, to_move=lambda state: state[0])
    solution = ssbrl.solve(game)
    assert solution.value == pytest.approx(0.70942388, abs=1e-6)
    assert solution.gap < 1e-11
    assert ssbrl.exploitability(game, solution.opponent_policy, player=1) < 1e-10
    # OpenSpiel's is a longer game, in which a winner has to hold, and pays -1 for a loss.
    assert ssbrl.solve(ssbrl.from_openspiel("pig(winscore=10)")).value == pytest.approx(
        2 * solution.value - 1
    )


@pytest.mark.parametrize(
    ("own", "other", "value"), [(1, 2, 1), (-1, 2, 0), (-2, -1, -1), (3, -2, 3)]
)
def test_each_player_may_pass_for_ever(own, other, value):
    game = from_table(
        {
            (0, "a"): [[(1, (1, "b"))], [(1, None, own)]],
            (1, "b"): [[(1, (0, "a"))], [(1, None, other)]],
        }
    )
    solution = ssbrl.solve(game)
    assert solution.value == pytest.approx(value)
    for player, policy in enumerate((solution.policy, solution.opponent_policy)):
        assert ssbrl.exploitability(game, policy, player=player) < 1e-9


@pytest.mark.parametrize("chance", [0.5, 0.05, 1e-6])
def test_the_gap_bounds_the_error_however_slowly_play_ends(chance):
    game = from_table(
        {
            (0, "a"): [[(1 - chance, (1, "b")), (chance, None, 1)], [(1, None, 0.25)]],
            (1, "b"): [[(1 - chance, (0, "a")), (chance, None, 0)], [(1, None, 0.75)]],
        }
    )
    solution = ssbrl.solve(game)
    assert abs(solution.value - 1 / (2 - chance)) <= solution.gap < 1e-8


def test_infinite_rewards_and_available_forbid_the_movers_actions():
    table = {
        (0, "a"): [[(1, (1, "b"), 0)], [(1, None, -np.inf)]],
        (1, "b"): [[(1, None, np.inf)], [(1, None, 2)]],
    }
    game = from_table(table)
    assert (game.mask[0].tolist(), game.opponent_mask[1].tolist()) == ([1, 0], [0, 1])
    assert ssbrl.solve(game).value == 2
    table[1, "b"][0] = "never asked for"
    offered = from_table(table, available=lambda state: [state[0]])
    assert offered.fingerprint() == game.fingerprint()
    game = from_table({(1, "b"): [[(1, None, np.inf)], [(1, None, 2)]]})
    assert ssbrl.exploitability(game, None, player=1) == 0


def test_faults_are_named():
    with pytest.raises(ValueError, match=r"to_move must give 0 or 1, but gave 2 in state \(2, 'b'"):
        from_table({(0, "a"): [[(1, (2, "b"))]]})
    with pytest.raises(ValueError, match=r"state \(1, 'b'\), action 0 sums to 0.5"):
        from_table({(0, "a"): [[(1, (1, "b"))]], (1, "b"): [[(0.5, None)]]})
    with pytest.raises(ValueError, match=r"\(1, 'b'\) can be reached but has no available action"):
        from_table({(0, "a"): [[(1, (1, "b"))]], (1, "b"): []})
    with pytest.raises(ValueError, match="unbounded"):
        ssbrl.solve(from_table({(0, "a"): [[(1, (1, "b"), 1)]], (1, "b"): [[(1, (0, "a"))]]}))
