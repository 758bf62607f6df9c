"""One seat of a two-player game, as a one-player env."""

import gymnasium as gym
import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Info, Ints, ResetResult, StepResult, Wrapper
from ssbrl.errors import NoModelError
from ssbrl.interaction.masks import MaskReader
from ssbrl.interaction.pettingzoo_envs import JointEnv
from ssbrl.interaction.seats import as_gymnasium, joint_action
from ssbrl.interaction.signature import attribute, signature_of
from ssbrl.interaction.views import view_for
from ssbrl.models import MarkovGame, Problem
from ssbrl.models.problems import Tables
from ssbrl.policies import CategoricalPolicy, PolicyLike, as_policy, strategies
from ssbrl.spaces import Index, is_finite


class AgainstOpponent(Wrapper, gym.utils.RecordConstructorArgs):
    """Seat `player` of a game, while `policy` plays the other.

    The reward and the observation are the seated player's. In a game in turns both seats see what
    the mover does, and a step is one move: on the opponent's, the action is ignored.

    env: an env with players = 2, or a two-player PettingZoo env.
    policy: the opponent: a policy, an array [observations, actions], or None for uniform play.
    player: the seat that is left to you, 0 or 1.

    >>> ssbrl.AgainstOpponent(gym.make("ssbrl/GarnetMG-v0"), None, player=1).action_space
    Discrete(2)
    """

    players = 1

    def __init__(self, env: Problem, policy: PolicyLike, *, player: int = 0) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, policy=policy, player=player, _disable_deepcopy=True
        )
        super().__init__(as_gymnasium(env))
        signature = signature_of(self.env)
        if signature.opponent_space is None:
            raise ValueError(
                "AgainstOpponent needs a game: an env with players = 2, or PettingZoo's."
            )
        self._seat = checks.one_of("player", player, (0, 1))
        self.action_space = signature.opponent_space if player else signature.action_space
        self.shows_second_view = bool(player) and type(self.env.unwrapped) is JointEnv
        if self.shows_second_view:
            self.observation_space = attribute(self.env, "second_space")
        self._opponent = as_policy(policy, self.env, 1 - player)
        self._memory = None
        self._read_mask = MaskReader(self.env)
        self._observation: Element = None
        self._masks: tuple[Bools | None, Bools | None] = (None, None)
        self._is_first = True

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        """Return the first observation and info. seed and options go to the game."""
        self._observation, info = self.env.reset(seed=seed, options=options)
        self._is_first = True
        return self._shown(), self._seated(info)

    def step(self, action: Element) -> StepResult:
        """Return Gymnasium's five results for the seat's action, which the opponent answers."""
        mask = self._masks[1 - self._seat]
        seen = view_for(self._opponent, 1 - self._seat, self.env, self._observation)
        reply, self._memory = self._opponent.sample(
            seen, self._memory, self._is_first, mask, self.np_random
        )
        pair = (reply, action) if self._seat else (action, reply)
        self._observation, reward, terminated, truncated, info = self.env.step(
            joint_action(self.env.action_space, pair)
        )
        self._is_first = False
        paid = 0.0 - float(reward) if self._seat else float(reward)
        info = self._seated(info, terminated or truncated)
        return self._shown(), paid, terminated, truncated, info

    def action_masks(self) -> Ints:
        """Return [actions]: 1 for each action that the seat has now."""
        mask = self._masks[self._seat]
        everything = np.ones(Index(self.action_space, role="action").size)
        return np.array(everything if mask is None else mask, dtype=np.int8)

    def _shown(self) -> Element:
        own = attribute(self.env, "second_view") if self.shows_second_view else None
        return self._observation if own is None else own

    def _seated(self, info: Info, has_ended: bool = False) -> Info:
        self._masks = self._read_mask(info, has_ended)
        if is_finite(self.action_space):
            return info | {"action_mask": self.action_masks()}
        return {key: value for key, value in info.items() if key != "action_mask"}

    def transform_model(self, tables: Tables, max_states: int, compares: bool) -> Tables:
        """Return the seat's MDP, given the game's tables. max_states and compares play no part."""
        game, policy = tables.model, self._opponent
        if not isinstance(game, MarkovGame) or not isinstance(policy, CategoricalPolicy):
            raise NoModelError("AgainstOpponent has a model only for a stationary opponent.")
        [(_, strategy)] = strategies(game, policy, 1 - self._seat)
        return Tables(game.facing(strategy, self._seat).discounted(game.discount), tables.limit)
