"""The environments and wrappers. Importing them registers the built-in ones with Gymnasium."""

import gymnasium as gym

from ssbrl.envs.against_opponent import AgainstOpponent
from ssbrl.envs.model_env import ModelEnv
from ssbrl.envs.ssb_reward import SSBReward
from ssbrl.envs.with_outcomes import WithOutcomes
from ssbrl.models.episode import Episode


def _register(name: str, module: str, *, limit: int | None = None) -> None:
    gym.register(
        f"ssbrl/{name}-v0",
        entry_point=f"ssbrl.envs.{module}:{name}",
        vector_entry_point=f"ssbrl.envs.vector_env:{name}",
        max_episode_steps=limit,
    )


_register("GardnerDice", "gardner_dice")
_register("Millionaire", "millionaire")
_register("IntransitiveGrid", "intransitive_grid")
_register("RaceAgainstTheClock", "race_against_the_clock")
_register("GarnetMDP", "garnet", limit=200)
_register("GarnetMG", "garnet", limit=200)
gym.register("ssbrl/Investment-v0", entry_point="ssbrl.envs.investment:Investment")
gym.register("ssbrl/Pursuit-v0", entry_point="ssbrl.envs.pursuit:Pursuit", max_episode_steps=50)
