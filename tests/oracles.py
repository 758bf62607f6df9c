"""Random problems, and their answers by dense algebra and SciPy's LP, with no help from ssbrl."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

import ssbrl

TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class OutcomeProblem(NamedTuple):
    transitions: np.ndarray  # [S, A, S+F]
    phi: np.ndarray
    start: np.ndarray
    mask: np.ndarray

    def model(self):
        preference = ssbrl.Preference(self.phi)
        return ssbrl.OutcomeMDP(self.transitions, preference, start=self.start, mask=self.mask)

    def outcomes(self, policy):
        states = len(self.start)
        chain = np.einsum("sa,sat->st", policy[:states], self.transitions)
        return np.linalg.solve(np.eye(states) - chain[:, :states].T, self.start) @ chain[:, states:]

    def loss(self, outcomes):
        """Return max_q q' phi outcomes, by an LP over occupancies."""
        states = len(self.start)
        rows, leaving = self.transitions[self.mask], np.eye(states)[self.mask.nonzero()[0]]
        payoffs = rows[:, states:] @ self.phi @ outcomes
        flow = (leaving - rows[:, :states]).T
        return -linprog(-payoffs, A_eq=flow, b_eq=self.start, options=TIGHT).fun


class GameProblem(NamedTuple):
    transitions: np.ndarray  # [S, A, B, S]
    rewards: np.ndarray  # [S, A, B]
    discount: float
    mask: np.ndarray
    opponent_mask: np.ndarray
    ends: np.ndarray  # like transitions

    def model(self):
        masks = {"mask": self.mask, "opponent_mask": self.opponent_mask}
        return ssbrl.MarkovGame(*self[:3], **masks, terminated=self.ends)

    def q(self, values):
        return self.rewards + self.discount * (self.transitions * ~self.ends) @ values

    def backup(self, values):
        games = zip(self.q(values), self.mask, self.opponent_mask, strict=True)
        return np.array([game_value(q[rows][:, columns]) for q, rows, columns in games])

    def guaranteed(self, policy, player=0):
        """Return the first player's values when `player`'s policy meets its best response."""
        seat, sign = ("sb", -1) if player else ("sa", 1)
        reply, mask = ("sa", self.mask) if player else ("sb", self.opponent_mask)
        onward = np.einsum(f"{seat},sabt->{reply}t", policy, self.transitions * ~self.ends)
        paid = sign * np.einsum(f"{seat},sab->{reply}", policy, self.rewards)
        bounds = (np.eye(len(mask))[:, None] - self.discount * onward)[mask]
        found = linprog(-np.ones(len(mask)), bounds, paid[mask], bounds=(None, None), options=TIGHT)
        return sign * found.x


def game_value(payoffs):
    rows, columns = payoffs.shape
    found = linprog(
        [0] * rows + [-1],
        A_ub=np.column_stack([-payoffs.T, np.ones(columns)]),
        b_ub=np.zeros(columns),
        A_eq=[[1] * rows + [0]],
        b_eq=[1],
        bounds=[(0, None)] * rows + [(None, None)],
        options=TIGHT,
    )
    return -found.fun


def random_mask(rng, states, actions):
    mask = rng.random((states, actions)) < 0.7
    mask[np.arange(states), rng.integers(actions, size=states)] = True
    return mask


def random_policy(rng, mask):
    weights = rng.random(mask.shape) * mask
    return weights / weights.sum(axis=1, keepdims=True)


def random_outcome_problem(seed, *, cyclic, states=None):
    rng = np.random.default_rng(seed)
    states, actions, outcomes = (
        states or rng.integers(1, 14),
        rng.integers(2, 5),
        rng.integers(2, 8),
    )
    table = np.zeros((states, actions, states + outcomes))
    for state, action in np.ndindex(states, actions):
        # One successor lies further on, so that every policy ends.
        table[state, action, rng.integers(state + 1, states + outcomes)] = 1
        others = rng.integers(0 if cyclic else state + 1, states + outcomes, size=2)
        table[state, action, others] += rng.random(2)
    order = rng.permutation(states)  # So that the numbering gives no order away.
    table = table[order][:, :, [*order, *range(states, states + outcomes)]]
    phi = rng.integers(-1, 2, (outcomes,) * 2) if seed % 2 else rng.normal(size=(outcomes,) * 2)
    start = rng.dirichlet(np.ones(states)) if seed % 3 else np.eye(states)[order.argmin()]
    table /= table.sum(axis=2, keepdims=True)
    return OutcomeProblem(table, phi - phi.T, start, random_mask(rng, states, actions))


def random_game(seed):
    """Cycle through stochastic and deterministic, endless and ending, and undiscounted games."""
    rng = np.random.default_rng(seed)
    states, actions, replies = shape = rng.integers(1, 7), rng.integers(2, 4), rng.integers(1, 4)
    table = rng.dirichlet(np.full(states, 0.4), size=shape)
    discount = (0.9, 0.99, 0.5, 1.0, 0.0)[seed % 5]
    ends = rng.random(table.shape) < 0.2 * (seed % 3 == 0)
    if seed % 2:
        table = np.eye(states)[table.argmax(axis=-1)]
    if discount == 1:
        table = 0.8 * table + 0.2 * np.eye(states)[0]
        ends[..., 0] = True
    rewards = rng.integers(-2, 3, shape) if seed % 4 == 1 else rng.normal(size=shape)
    masks = (random_mask(rng, states, actions), random_mask(rng, states, replies))
    return GameProblem(table, rewards, discount, *masks, ends)


def van_der_wal():
    table = np.zeros((2, 2, 2, 2))
    table[0, :, :, 0] = table[1, :, :, 1] = 1
    table[0, 0, 1] = 1 / 3, 2 / 3
    return ssbrl.MarkovGame(table, [[[3, 6], [2, 1]], np.zeros((2, 2))], 0.75, start=0)
