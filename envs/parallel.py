"""A game as a PettingZoo ParallelEnv."""

from typing import TYPE_CHECKING

from ssbrl import checks
from ssbrl.aliases import Env
from ssbrl.envs.model_env import ModelEnv
from ssbrl.models import MarkovGame

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

# A discounted model may never end, and has no time limit of its own.
MODEL_CYCLES = 1_000


def to_parallel_env(game: MarkovGame | Env, *, max_cycles: int | None = None) -> "ParallelEnv":
    """Return a MarkovGame, or an env with players = 2, as a PettingZoo ParallelEnv.

    Its agents are "player_0", who maximises, and "player_1".

    game: the model or the env.
    max_cycles: the steps after which an episode is truncated. By default an env keeps its own time
        limit, and a model gets 1,000.

    >>> ssbrl.to_parallel_env(gym.make("ssbrl/GarnetMG-v0")).possible_agents
    ['player_0', 'player_1']
    """
    from ssbrl.integrations.pettingzoo import ParallelGame

    limit = None if max_cycles is None else checks.whole_number("max_cycles", max_cycles)
    if isinstance(game, MarkovGame):
        return ParallelGame(ModelEnv(game), limit or MODEL_CYCLES)
    return ParallelGame(game, limit)
