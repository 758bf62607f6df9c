"""Models through which values travel quickly or slowly: against QuantEcon, and plain Shapley.

QuantEcon's best is the quickest of its modified policy iteration at k = 5, 20 and 100, and on the
queue its policy iteration. The grids and queues have a discount of 0.999.
"""

from functools import partial

import numpy as np
from scipy import sparse

import ssbrl
from benchmarks.harness import Result, raced, timed

HEADINGS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


def model(successors, chances, rewards, discount):
    """Return the MDP or game whose rows lead to successors [..., k] with these chances."""
    chances = np.broadcast_to(chances, successors.shape).ravel()
    rows = np.arange(successors.size) // successors.shape[-1]
    table = sparse.csr_array((chances, (rows, successors.ravel())), (rewards.size, len(rewards)))
    return ssbrl.MarkovGame(table, rewards, discount)


def garnet(discount, states=10**5):
    rng = np.random.default_rng(0)
    successors = rng.integers(states, size=(states, 5, 5))
    chances = rng.dirichlet(np.ones(5), (states, 5))
    return model(successors, chances, rng.normal(size=(states, 5)), discount)


def grid(side, *, windy=False, rough=False):
    """Each step to the goal costs 1, and may slip sideways.

    If it is windy, an opponent blows along one axis, and steps along it often go nowhere.
    If it is rough, each step has a cost of its own, and far from the goal it pays to go in circles.
    """
    cells = np.column_stack(np.divmod(np.arange(side**2), side))
    neighbours = (cells[:, None] + HEADINGS).clip(0, side - 1) @ [side, 1]
    successors, chances = neighbours[:, (np.arange(4)[:, None] + [0, 1, 3]) % 4], [0.8, 0.1, 0.1]
    if windy:
        still = np.broadcast_to(np.arange(side**2)[:, None, None], (side**2, 4, 1))
        successors = np.dstack([successors, still])[:, :, None].repeat(2, axis=2)
        blocked = 0.4 * (np.arange(4)[:, None, None] % 2 == np.arange(2)[:, None])
        chances = np.dstack([(1 - blocked) * chances, blocked])
    rewards, goal = -np.ones(successors.shape[:-1]), np.random.default_rng(0).integers(side**2)
    rewards *= np.random.default_rng(1).uniform(0, 2, rewards.shape) if rough else 1
    successors[goal], rewards[goal] = goal, 0
    return model(successors, chances, rewards, 0.999)


def renumbered(mdp):
    """Return the same MDP with its states in a random order."""
    states = np.random.default_rng(0).permutation(mdp.n_states)
    rows = np.arange(mdp.rewards.size).reshape(mdp.n_states, -1)[states].ravel()
    return ssbrl.MarkovGame(mdp.transitions[rows][:, states], mdp.rewards[states], mdp.discount)


def queue(places, *, contested=False):
    """Waiting costs, and so does faster service.

    If it is contested, an opponent pays to choose the arrivals, and a rush slows fast service.
    """
    lengths, speeds = np.arange(places)[:, None, None], np.array([[0.2], [0.35], [0.5], [0.65]])
    arrivals = np.array([0.15, 0.225, 0.3] if contested else [0.3])
    served = speeds - 2 * contested * (speeds - 0.2) * (arrivals - 0.15)
    chances = np.stack(np.broadcast_arrays(arrivals, 1 - arrivals - served, served), axis=-1)
    rewards = 40 * contested * (0.65 - speeds) * arrivals**2 - 0.01 * lengths - 10 * speeds**2
    successors = (lengths[..., None] + [1, 0, -1] + np.zeros(chances.shape, int)).clip(
        0, places - 1
    )
    return model(successors, chances, rewards if contested else rewards[..., 0], 0.999)


MDPS = {
    "Garnet at 0.95": partial(garnet, 0.95),
    "Garnet at 0.999": partial(garnet, 0.999),
    "Grid": partial(grid, 300),
    "Queue": partial(queue, 10**4),
}
AWKWARD_MDPS = {
    "Grid, numbered at random": lambda: renumbered(grid(200)),
    "Rough grid": partial(grid, 200, rough=True),
}
GAMES = {
    "Windy grid": partial(grid, 200, windy=True),
    "Contested queue": partial(queue, 10**4, contested=True),
}


def against_quantecon(name, mdp):
    from quantecon.markov import DiscreteDP

    states, actions = np.divmod(np.arange(mdp.rewards.size), mdp.n_actions)
    peer = DiscreteDP(
        mdp.rewards.ravel().copy(), mdp.transitions.copy(), mdp.discount, states, actions
    )
    tol = 1e-8 * np.abs(mdp.rewards).max()
    methods = {
        f"k = {k}": partial(peer.solve, "mpi", epsilon=tol, k=k, max_iter=10**5)
        for k in (5, 20, 100)
    }
    if mdp.n_states <= 10**4:  # On the others, its factorisations take far longer.
        methods["policy iteration"] = partial(peer.solve, "pi")
    best = min(methods, key=lambda each: timed(methods[each], repeats=2)[0])
    (ours, solution), (theirs, expected) = raced(lambda: ssbrl.solve(mdp), methods[best], repeats=5)
    np.testing.assert_allclose(solution.values, expected.v, atol=2 * tol, rtol=0)
    assert solution.gap <= tol
    detail = f"{ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms with {best}"
    return Result(f"{name} / QuantEcon's best", theirs / ours, detail=detail, at_least=1)


def against_shapley(name, game):
    (ours, solution), (theirs, expected) = raced(
        lambda: ssbrl.solve(game), lambda: ssbrl.solve(game, method="shapley"), repeats=4
    )
    assert np.abs(solution.values - expected.values).max() <= solution.gap + expected.gap
    mixed = np.mean(solution.policy.probabilities.max(axis=1) < 1)
    detail = f"{ours:.2f} s against {theirs:.1f} s; {mixed:.0%} of states mix"
    return Result(f"{name} / plain Shapley", theirs / ours, detail=detail, at_least=10)


def run():
    results = [against_quantecon(name, build()) for name, build in MDPS.items()]
    yield from results
    mean = np.exp(np.mean([np.log(result.value) for result in results]))
    yield Result("The four MDPs, in geometric mean", mean, at_least=1.5)
    for name, build in AWKWARD_MDPS.items():
        yield against_quantecon(name, build())
    for name, build in GAMES.items():
        yield against_shapley(name, build())
