"""Paying an ordinary learner for beating a rival."""

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ssbrl.aliases import Element, Env, StepResult, Wrapper
from ssbrl.envs.with_outcomes import listed_preference
from ssbrl.interaction.signature import attribute
from ssbrl.interaction.stream import outcome_of


class SSBReward(Wrapper, gym.utils.RecordConstructorArgs):
    """Pays phi(outcome, rival) on an episode's last step, and nothing before. Learn with gamma=1.

    env: a single env with listed outcomes. A Judge is never asked here: the reward follows its
        estimate as of the last `set_rival`.
    rival: a distribution over the env's outcomes; by default the uniform one. SSBCallback keeps
        it at the frequencies of the learner's own outcomes.

    >>> env = ssbrl.SSBReward(gym.make("ssbrl/Millionaire-v0"))
    >>> _ = env.reset(seed=0)
    >>> env.step(8)[1]  # Walking away with nothing loses to 15 of the 16 prizes.
    -0.9375
    """

    def __init__(self, env: Env, *, rival: ArrayLike | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, rival=rival)
        preference = attribute(env, "preference")
        if not isinstance(env, gym.Env) or listed_preference(preference) is None:
            raise ValueError(
                "SSBReward wraps a single env with listed outcomes and a preference. Put "
                "WithOutcomes inside it; for outcomes compared by a function, use DeepSSB."
            )
        if attribute(env, "same_start"):
            raise ValueError(
                "SSBReward pays against one rival, which would pool the starts that same_start "
                "keeps apart. Use DeepSSB, or ModelBasedSSB where observations are finite."
            )
        super().__init__(env)
        self.preference = preference
        outcomes = len(preference.labels)
        self.set_rival(np.ones(outcomes) / outcomes if rival is None else rival)

    def set_rival(self, rival: ArrayLike) -> None:
        """Pay against another distribution. On a VecEnv, call env_method("set_rival", rival).

        rival: [outcomes], the chance of each.
        """
        self._listed = listed = listed_preference(self.preference) or self.preference
        self._payoffs = listed.matrix @ listed.checked_distribution("rival", rival)

    def step(self, action: Element) -> StepResult:
        """Return Gymnasium's five results for an action, with the payoff as the reward."""
        observation, _, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            return observation, 0.0, False, False, info
        # A truncation would make the learner bootstrap past the outcome.
        payoff = float(self._payoffs[outcome_of(info, self._listed)])
        return observation, payoff, True, False, info
