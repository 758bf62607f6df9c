"""Problems with exact answers, the people who log them, and two plain ways to use a log."""

from functools import cache
from importlib.metadata import distribution

import gymnasium as gym
import numpy as np
from scipy import sparse

import ssbrl


def ending_in(payoffs, moves, start, rewards=0.0, discount=1.0, **masks):
    """Return the game of moves [S, A, B, S + F], whose last F columns end it and pay `payoffs`."""
    states, actions, replies, columns = moves.shape
    table = np.zeros((columns, actions, replies, columns))
    table[:states], table[states:, ..., -1] = moves, 1
    paid = np.zeros_like(table)
    paid[:states, ..., states:] = payoffs
    paid[:states] += np.asarray(rewards)[..., None]
    masks = {k: np.pad(mask, ((0, len(payoffs)), (0, 0)), "edge") for k, mask in masks.items()}
    if replies == 1:
        table, paid = table[:, :, 0], paid[:, :, 0]
    start, ends = np.pad(start, (0, len(payoffs))), np.arange(columns) >= states
    return ssbrl.MarkovGame(table, paid, discount, start=start, terminated=ends, **masks)


@cache
def sepsis():
    """Return ICU-Sepsis (Choudhary et al., 2024), which pays 1 for survival, and its clinicians."""
    path = distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz")
    with np.load(path) as file:
        moves, start, clinicians = file["tx_mat"], file["d_0"], file["expert_policy"]
    # After the 713 states of a patient come death, survival and a state that is never entered.
    model = ending_in([0.0, 1.0], moves[:713, :, None, :715], start[:713])
    return model, np.vstack([clinicians[:713], np.full((2, 25), 1 / 25)])


def tennis(seed):
    """Return one service game. The server picks a side, and wins less often if it is guessed."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0.66, 0.8, (2, 3, 3)) - np.eye(3) * rng.uniform(0.15, 0.35, (2, 3, 1))

    def step(score, side, guess):
        chance, entries = points[sum(score) % 2, side, guess], []
        for won, share in ((1, chance), (0, 1 - chance)):
            after = (score[0] + won, score[1] + 1 - won)
            if max(after) == 4:
                entries.append((share, ssbrl.End(), 2.0 * won - 1))
            else:
                entries.append((share, (2, 2) if after == (3, 3) else after, 0.0))
        return entries

    return ssbrl.MarkovGame.from_step((0, 0), step, 3, 1.0, opponent_actions=3)


def random_moves(rng, states, actions, replies, endings, hazard):
    """Return [S, A, B, S + F]: three successors each, and a chance `hazard` of ending."""
    moves = np.zeros((states * actions * replies, states + endings))
    for row in moves:
        row[rng.choice(states, 3, replace=False)] = (1 - hazard) * rng.dirichlet(np.ones(3))
        row[states:] = hazard * rng.dirichlet(np.ones(endings))
    return moves.reshape(states, actions, replies, -1)


def wandering(seed, states=40, actions=4, replies=1):
    """Return a random problem with loops, which pays 0 or 1 when it ends."""
    moves = random_moves(np.random.default_rng(seed), states, actions, replies, 2, 0.15)
    return ending_in([0.0, 1.0], moves, np.full(states, 1 / states))


def paying(seed, states=30, actions=4, replies=1):
    """Return a random problem with masks, a discount, and a reward near 100 at every step."""
    rng = np.random.default_rng(seed)
    moves = random_moves(rng, states, actions, replies, 1, 0.1)
    masks = {"mask": (rng.random((states, actions)) < 0.7) | (np.arange(actions) == 0)}
    rewards = 100 + 10 * rng.normal(size=moves.shape[:3])
    return ending_in([0.0], moves, np.full(states, 1 / states), rewards, 0.95, **masks)


def staged_moves(rng, stages, width, actions, replies, branching, endings):
    """Return [S, A, B, S + F] for a start and then `stages` layers of states."""
    states = 1 + stages * width
    moves = np.zeros((states, actions * replies, states + endings))
    for state, rows in enumerate(moves):
        stage = -(-state // width)
        for row in rows:
            if stage == stages:
                row[states:] = rng.dirichlet(np.ones(endings))
            else:
                following = 1 + stage * width + rng.choice(width, branching, replace=False)
                row[following] = rng.dirichlet(np.ones(branching))
    return moves.reshape(states, actions, replies, -1)


def staged(seed, stages=4, width=12, actions=4, replies=1, branching=2, turns=False):
    """Return a random problem of a few stages, whose last step wins or loses."""
    moves = staged_moves(np.random.default_rng(seed), stages, width, actions, replies, branching, 2)
    masks = {}
    if turns:
        is_second = (-(-np.arange(len(moves)) // width) % 2 == 1)[:, None]
        masks["mask"] = ~is_second | (np.arange(actions) == 0)
        masks["opponent_mask"] = is_second | (np.arange(replies) == 0)
    return ending_in([0.0, 1.0], moves, np.eye(len(moves))[0], **masks)


def ladder(seed, rungs=25, width=2_000, slip=0.01):
    """Return a large, nearly deterministic MDP, in which three states at the top pay 100."""
    rng = np.random.default_rng(seed)
    sizes = np.minimum(3 ** np.arange(rungs), width)
    states, rung = sizes.sum(), np.repeat(np.arange(rungs), sizes)
    reached = (rung[:, None] + rng.choice([-1, 0, 1, 1], (states, 4))).clip(0, rungs - 1)
    aimed = (np.cumsum(sizes) - sizes)[reached] + rng.integers(sizes[reached])
    following = np.stack([aimed, np.roll(aimed, 1, axis=1)], axis=2).ravel()
    places = (np.arange(8 * states) // 2, following)
    moves = sparse.csr_array(
        (np.resize([1 - slip, slip], 8 * states), places), (4 * states, states)
    )
    is_prize = np.arange(states) >= states - 3
    paid = sparse.csr_array((moves > 0) * (100.0 * is_prize))
    return ssbrl.MarkovGame(moves, paid, 0.99, start=0, terminated=is_prize)


def cyclic_outcomes(seed, outcomes=5):
    """Return a random problem of 49 states, in which each outcome beats the next two."""
    moves = staged_moves(np.random.default_rng(seed), 4, 12, 3, 1, 3, outcomes)[:, :, 0]
    wins = sum(np.roll(np.eye(outcomes), k, axis=1) for k in (1, 2))
    strengths = np.random.default_rng([seed, 1]).uniform(0.1, 1, wins.shape) * wins
    return ssbrl.OutcomeMDP(moves, ssbrl.Preference(strengths - strengths.T), start=0)


def players(model, errors):
    """Return both players of an equilibrium who play uniformly in a share of their steps."""
    solution, seats = ssbrl.solve(model), []
    policies = [solution.policy] + [solution.opponent_policy] * (model.players == 2)
    for policy, mask in zip(policies, (model.mask, model.opponent_mask), strict=False):
        seats.append((1 - errors) * policy.probabilities + errors * mask / mask.sum(1)[:, None])
    return seats


def logged(model, episodes, policy=None, opponent=None, *, seed, horizon=None):
    """Return a log of so many episodes."""
    env = ssbrl.ModelEnv(model)
    env = env if horizon is None else gym.wrappers.TimeLimit(env, horizon)
    steps = max(12 * episodes, 5_000)
    while True:
        log = ssbrl.collect(env, steps=steps, policy=policy, opponent=opponent, seed=seed)
        if len(log.by_episode) > episodes:
            return log.of_episodes(np.arange(episodes))
        steps *= 3


def copied(log):
    """Return the first plain rival: act as the log does."""
    return log.behaviour()


def counted(log):
    """Return the second: value iteration on the log's counts, over the actions that it shows."""
    counts, discount = log.counts, min(log.discount, 0.999)  # The counts may hold endless loops.
    mask, opponent_mask = counts.allowed("avoid")
    values = np.zeros(len(mask))
    for _ in range(2_000):
        before, q = values, counts.table(counts.rewards + discount * (counts.onward @ values))
        values, policy, _ = ssbrl.solve_matrix_games(q, mask=mask, opponent_mask=opponent_mask)
        if np.abs(values - before).max() <= 1e-9 * np.abs(values).max():
            break
    table = log.behaviour().probabilities.copy()
    table[counts.states[counts.visits > 0]] = policy[counts.visits > 0]
    return table
