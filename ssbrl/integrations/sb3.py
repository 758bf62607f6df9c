"""The callback for a user's own `model.learn()`. Importing this imports Stable-Baselines3."""

from typing import TYPE_CHECKING

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.policies import normalised

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback
else:
    BaseCallback = checks.optional_library("stable_baselines3.common.callbacks", "sb3").BaseCallback


class SSBCallback(BaseCallback):
    """Before each rollout, makes the outcomes so far the rival of every SSBReward in the VecEnv.

    The counts are kept here, in the parent process, so that subprocesses all face one rival.
    They carry over to a further `learn`. It is `frequencies` that nears the equilibrium: the last
    network is one best response, and may be easy to beat.
    """

    def __init__(self) -> None:
        super().__init__()
        self._counts = np.zeros(0)

    @property
    def frequencies(self) -> Floats:
        """The share of all training episodes that ended in each outcome."""
        if not self._counts.size:
            raise ValueError("There are no frequencies until model.learn(callback=...) has begun.")
        return normalised(self._counts, 1.0)

    def _on_training_start(self) -> None:
        # Asking a subprocess for a method that it lacks would shut it down.
        if not self.training_env.has_attr("set_rival"):
            raise ValueError(
                "SSBCallback needs SSBReward around each env: "
                "make_vec_env(..., wrapper_class=ssbrl.SSBReward)."
            )
        if (gamma := getattr(self.model, "gamma", 1)) != 1:
            raise ValueError(
                f"A preference does not discount, but the model has gamma = {gamma}, which would "
                "favour early wins and late losses. Build it with gamma=1."
            )
        if not self._counts.size:
            self._counts = np.zeros(len(self.training_env.get_attr("preference", 0)[0].labels))

    def _on_rollout_start(self) -> None:
        if self._counts.any():
            self.training_env.env_method("set_rival", self.frequencies)

    def _on_step(self) -> bool:
        for lane in np.flatnonzero(self.locals["dones"]):
            self._counts[self.locals["infos"][lane]["outcome"]] += 1
        return True
