"""Reading the tables that Gymnasium's toy-text envs publish."""

from typing import Any

import numpy as np

from ssbrl.errors import NoModelError
from ssbrl.models.markov_game import MarkovGame
from ssbrl.models.model import View
from ssbrl.models.moves import Moves
from ssbrl.spaces import Index


def toy_text_mdp(env: Any) -> MarkovGame:
    """Return the MDP in env.P, whose entries are (probability, next state, reward, terminated)."""
    if getattr(env, "fickle_passenger", False):
        raise NoModelError(
            "Taxi's table leaves out fickle_passenger, so it is not a true model. Turn that off, "
            "or estimate with evaluate and compare."
        )
    states, actions = Index(env.observation_space), Index(env.action_space, role="action")
    observations = [states.element(state) for state in range(states.size)]
    rows = [env.P[x][actions.element(a)] for x in observations for a in range(actions.size)]
    probabilities, successors, rewards, ends = zip(*(e for row in rows for e in row), strict=True)
    numbers = [states(successor) for successor in successors]
    moves = Moves.from_lengths([len(row) for row in rows], numbers, probabilities, ends, rewards)
    mask = (moves.lengths > 0).reshape(states.size, actions.size)
    if callable(getattr(env, "action_mask", None)):
        mask = np.array([env.action_mask(x) for x in observations], dtype=bool)
    view = View(env.observation_space, np.arange(states.size), env.action_space)
    return MarkovGame.from_moves(moves, view, env.initial_state_distrib, (mask, None))
