"""Paying an ordinary learner for beating a rival."""

from typing import Any

import gymnasium as gym
import numpy as np

from ssbrl.interaction.signature import attribute
from ssbrl.interaction.stream import outcome_of
from ssbrl.preferences import Preference


class SSBReward(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Pays phi(outcome, rival) on an episode's last step, and nothing before. Learn with gamma=1.

    rival: a distribution over the env's outcomes; by default the uniform one. SSBCallback keeps
        it at the frequencies of the learner's own outcomes.
    """

    def __init__(self, env: gym.Env[Any, Any], *, rival: Any = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, rival=rival)
        preference = attribute(env, "preference")
        if not isinstance(env, gym.Env) or not isinstance(preference, Preference):
            raise ValueError(
                "SSBReward wraps a single env with a Preference over listed outcomes. Put "
                "WithOutcomes inside it; for outcomes compared by a function, use DeepSSB."
            )
        super().__init__(env)
        self.preference = preference
        self.set_rival(np.ones(len(preference)) / len(preference) if rival is None else rival)

    def set_rival(self, rival: Any) -> None:
        """Pay against another distribution. On a VecEnv, call env_method("set_rival", rival)."""
        self._payoffs = self.preference.matrix @ self.preference.checked_distribution(
            "rival", rival
        )

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            return observation, 0.0, False, False, info
        # A truncation would make the learner bootstrap past the outcome.
        payoff = float(self._payoffs[outcome_of(info, self.preference)])
        return observation, payoff, True, False, info
