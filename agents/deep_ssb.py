"""SSB learning with neural networks: a double oracle whose oracle is Stable-Baselines3.

A population of policies is kept with the outcomes that each has reached, and so with an estimate
of G[i, j] = phi(policy i, policy j). The weights w are an equilibrium of G. In each round a network
is paid phi(outcome, mixture w) at the end of its episodes, and snapshots of it join the population.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.agents.deep import algorithms
from ssbrl.agents.deep.population import Member, Population
from ssbrl.agents.deep.run import DeepRun
from ssbrl.agents.deep.survey import Survey
from ssbrl.agents.tabular.agent import preference_for
from ssbrl.errors import NoModelError
from ssbrl.interaction.seats import as_gymnasium
from ssbrl.interaction.signature import Signature, signature_of
from ssbrl.io.archive import Tree
from ssbrl.models import OutcomeMDP, model_of
from ssbrl.policies import MixturePolicy, Policy
from ssbrl.policies.network import BoxNetworkPolicy, Layer, Network, SoftmaxNetworkPolicy
from ssbrl.preferences import Comparator, Preference
from ssbrl.spaces import Index, is_finite
from ssbrl.training import Agent, Plan, Run
from ssbrl.training.registry import built_in


@built_in(steps=200_000)
class DeepSSB(Agent):
    """Learns a mixture of neural policies that none of its best responses beats.

    algorithm: PPO, MaskablePPO, A2C, DQN, SAC, TD3 or DDPG, as a name, a class or a subclass.
        By default MaskablePPO where the env has action masks, and otherwise PPO.
    algorithm_kwargs: arguments for the algorithm, which override DeepSSB's choices.
    preference: a Preference, or compare(x, y) over each info["outcome"], in place of the env's.
    n_envs: how many copies of the env to play side by side.

    `policy` is a MixturePolicy, which draws one member for each episode and needs no torch.
    """

    resumes_exactly = False

    def __init__(
        self,
        env: Any,
        *,
        algorithm: Any = None,
        algorithm_kwargs: Mapping[str, Any] | None = None,
        preference: Preference | Comparator | None = None,
        n_envs: int = 32,
        seed: int | None = None,
    ) -> None:
        signature = signature_of(env)
        self._preference = _preference_for(signature, preference)
        self._n_envs = checks.whole_number("n_envs", n_envs)
        self._algorithm_kwargs = dict(algorithm_kwargs or {})
        if fixed := {"seed", "env", "policy"} & self._algorithm_kwargs.keys():
            raise ValueError(
                f"algorithm_kwargs cannot hold {checks.listing(sorted(fixed))}. Give a seed to "
                "DeepSSB or to train, and shape the network with policy_kwargs."
            )
        self._survey = Survey(signature.observation_space)
        acted = signature.action_space
        self._algorithm = algorithms.checked(algorithm, acted)
        self._outputs = Index(acted).size if is_finite(acted) else spaces.flatdim(acted)
        self._learner_weights: Tree = {}
        # The first member plays uniformly, or at the centre of a Box.
        blank = Layer(np.zeros((self._survey.size, self._outputs)), np.zeros(self._outputs))
        founder = Member(Network(self._survey.scaling(), [blank]).tree(), is_greedy=False)
        self._population = Population(self._preference, founder)
        super().__init__(signature, seed=seed)

    def start_run(self, source: Any, plan: Plan) -> Run:
        env, steps = as_gymnasium(source), plan.required_steps()
        signature = signature_of(env)
        self.signature.check_spaces(signature)
        self.signature.check_preference(signature)
        if plan.compiled:
            raise ValueError("DeepSSB has no compiled path. Leave out compiled=True.")
        return DeepRun(self, steps, self._measured_on(env), env, plan)

    def _measured_on(self, env: Any) -> OutcomeMDP | None:
        """Return the model that gives the history its exact losses, if there is one."""
        with suppress(NoModelError):
            if isinstance(self._preference, Preference):
                model = model_of(env)
                if isinstance(model, OutcomeMDP):
                    return model.preferring(self._preference)
        return None

    def make_policy(self, player: int) -> MixturePolicy:
        played = {member: share for member, share in self._population.weights.items() if share > 0}
        masks = None if self._survey.masks is None else self._survey.masks.copy()
        both = (self.signature.observation_space, self.signature.action_space)

        def policy_of(member: Member) -> Policy:
            if not is_finite(self.signature.action_space):
                return BoxNetworkPolicy(*both, member.network)
            policy = SoftmaxNetworkPolicy(*both, member.network, masks)
            return policy.greedy() if member.is_greedy else policy

        return MixturePolicy(map(policy_of, played), list(played.values()))

    def get_settings(self) -> Tree:
        return {
            "env": self.signature,
            "algorithm": self._algorithm,
            "algorithm_kwargs": self._algorithm_kwargs,
            "preference": self._preference,
            "n_envs": self._n_envs,
            "seed": self.seed,
        }

    def get_state(self) -> Tree:
        learnt = {"population": self._population.state(), "survey": self._survey.state()}
        return super().get_state() | learnt | {"learner": self._learner_weights}

    def set_state(self, state: Tree) -> None:
        self._population.set_state(state["population"])
        self._survey.set_state(state["survey"])
        self._learner_weights = state["learner"]
        super().set_state(state)


def _preference_for(signature: Signature, given: Any) -> Preference | Comparator:
    if signature.opponent_space is not None:
        raise ValueError(
            "DeepSSB plays alone, but this is a two-player game. Fix the other player with "
            "AgainstOpponent, and wrap that in WithOutcomes."
        )
    preference = signature.preference if given is None else given
    if preference is None:
        raise ValueError(
            "This env has no outcomes: it lacks a `preference` attribute. Wrap it in "
            "WithOutcomes(env, outcome, preference)."
        )
    if callable(preference) and not isinstance(preference, Preference):
        return preference
    if given is not None and not isinstance(signature.preference, Preference | None):
        raise ValueError(
            "This env's outcomes are not listed, so preference must be a function compare(x, y)."
        )
    return preference_for(signature, given)
