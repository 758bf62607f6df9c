"""One of OpenSpiel's bots as a policy. It reads the env's own state, and no observation."""

from typing import Any

import numpy as np
from numpy.random import Generator

from ssbrl.aliases import Bools, Element
from ssbrl.interaction.openspiel_env import BOTH, OpenSpielEnv
from ssbrl.interaction.seats import seats
from ssbrl.policies.policy import Memory, Policy, Prediction


def is_bot(thing: object) -> bool:
    return hasattr(thing, "step") and hasattr(thing, "inform_action")


class BotPolicy(Policy):
    """Plays one seat of one env. Its memory is the state up to which the bot knows the moves."""

    def __init__(self, bot: Any, env: object, player: int) -> None:
        if not isinstance(env := getattr(env, "unwrapped", env), OpenSpielEnv):
            raise ValueError(
                "An OpenSpiel bot can only be measured by play, in the game itself: pass the "
                "pyspiel.Game to evaluate, compare or collect."
            )
        super().__init__(env.observation_space, seats(env.action_space)[player])
        self._bot, self._env, self._player = bot, env, player

    def sample(
        self, observation: Element, state: Memory, is_first: Bools, masks: Bools, rng: Generator
    ) -> Prediction:
        bot, now = self._bot, self._env.state
        if is_first:
            bot.restart()
            state = self._env.game.new_initial_state()
        if now.current_player() == BOTH:
            return np.int64(bot.step(now.clone())), state
        for move in now.history()[len(state.history()) :]:
            if (mover := state.current_player()) != self._player:
                bot.inform_action(state, mover, move)
            state.apply_action(move)
        is_due = now.current_player() == self._player
        return np.int64(bot.step(now.clone()) if is_due else 0), state
