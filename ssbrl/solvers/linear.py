"""Solving x = b + P x, where P holds the discounted chances of a Markov chain."""

from scipy import sparse

from ssbrl.aliases import Floats, Sparse
from ssbrl.linalg import solve_sparse


def solve_chain(chain: Sparse, vector: Floats) -> Floats:
    """Return x = vector + chain @ x, or raise LinAlgError if play can go on for ever.

    For a chain's visits to each state, pass its transpose and the start.
    """
    return solve_sparse((sparse.eye_array(len(vector)) - chain).tocsr(), vector)
