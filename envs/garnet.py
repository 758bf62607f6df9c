"""Garnets: random MDPs and games, as in section 6 of Perolat et al. (2016)."""

import math
from functools import partialmethod

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Ints
from ssbrl.envs.model_env import ModelEnv
from ssbrl.models import MarkovGame
from ssbrl.models.model import numbered_view
from ssbrl.models.moves import Moves

MAX_TRANSITIONS = 200_000_000
BLOCK_ENTRIES = 1_000_000


class Garnet(ModelEnv):
    """A random model for one player or two.

    states, actions: how many there are; in a game, actions for each player.
    branching: the distinct successors of each choice. kind 1 draws them from all states, and kind
        2 from those within `branching` of the state.
    sparsity: the share of rewards that are drawn from N(0, 1). The rest are 0.
    instance: the seed of the tables, which reset(seed=) never changes.
    """

    def __init__(
        self,
        players: int,
        *,
        states: int,
        actions: int,
        branching: int,
        sparsity: float,
        kind: int,
        discount: float,
        instance: int = 0,
        render_mode: str | None = None,
    ) -> None:
        states = checks.whole_number("states", states)
        actions = checks.whole_number("actions", actions)
        branching = checks.whole_number("branching", branching)
        sparsity = checks.number("sparsity", sparsity, low=0, high=1)
        checks.one_of("kind", kind, (1, 2))
        width = actions**players
        if branching > states:
            raise ValueError(f"branching cannot exceed states, but {branching} > {states}.")
        if states * width * branching > MAX_TRANSITIONS:
            raise ValueError(
                f"A Garnet may have {MAX_TRANSITIONS:,} transitions, but this one would have "
                f"{states * width * branching:,}. Use fewer states or actions, or less branching."
            )
        rng = np.random.default_rng(checks.whole_number("instance", instance, least=0))

        successors = _successors(rng, states, width, branching, states if kind == 1 else branching)
        probabilities = np.empty(successors.shape)
        for block in np.array_split(probabilities, 1 + probabilities.size // BLOCK_ENTRIES):
            cuts = np.sort(rng.random((len(block), branching - 1)), axis=1)
            block[:] = np.diff(cuts, axis=1, prepend=0.0, append=1.0)

        rewards = np.zeros(states if players == 2 else len(successors))
        paid = rng.choice(len(rewards), math.floor(sparsity * len(rewards) + 0.5), replace=False)
        rewards[paid] = rng.standard_normal(len(paid))

        first = np.arange(0, successors.size + 1, branching)
        columns = (successors.ravel(), probabilities.ravel(), np.zeros(successors.size, dtype=bool))
        moves = Moves(first, *columns, np.repeat(rewards, successors.size // len(rewards)))
        view = numbered_view(states, actions, replies=actions if players == 2 else None)
        everything = np.ones((states, actions), dtype=bool)
        game = MarkovGame.from_moves(
            moves, view, np.full(states, 1 / states), (everything, None), is_own=True
        )
        super().__init__(game.discounted(discount), render_mode=render_mode)


class GarnetMDP(Garnet):
    """A random MDP with rewards on (state, action). The defaults are the paper's Figure 1."""

    __init__ = partialmethod(
        Garnet.__init__, 1, states=100, actions=8, branching=10, sparsity=0.5, kind=2, discount=0.99
    )


class GarnetMG(Garnet):
    """A random game with rewards on states. The defaults are the paper's Figure 3."""

    __init__ = partialmethod(
        Garnet.__init__, 2, states=50, actions=2, branching=4, sparsity=0.3, kind=1, discount=0.9
    )


def _successors(rng: np.random.Generator, states: int, width: int, count: int, reach: int) -> Ints:
    """Return [states * width, count]: for each row, distinct states within reach of its own."""
    low = np.maximum(np.arange(states, dtype=np.int32) - reach, 0)
    sizes = np.minimum(np.arange(states) + reach + 1, states) - low
    chosen = _distinct(rng, np.repeat(sizes, width), count)
    chosen += np.repeat(low, width)[:, None]
    return chosen


def _distinct(rng: np.random.Generator, sizes: Ints, count: int) -> Ints:
    """Draw `count` distinct numbers below each size, by Floyd's algorithm."""
    chosen = np.empty((count, len(sizes)), dtype=np.int32)
    for k in range(count):
        ceiling = sizes - count + k
        drawn = rng.integers(ceiling + 1)
        chosen[k] = np.where((chosen[:k] == drawn).any(axis=0), ceiling, drawn)
    chosen = np.ascontiguousarray(chosen.T)
    chosen.sort(axis=1)
    return chosen
