"""Policies that pick one member for a whole episode."""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Space
from ssbrl.io.archive import Tree
from ssbrl.models import Model
from ssbrl.policies.policy import Memory, Policy, Prediction, Strategies, batch_shape, draw


class MixturePolicy(Policy):
    """Draws one of `members` by `weights` when an episode starts, and follows it to the end.

    `predict` returns the member's number as its state. Pass that back with each observation, and
    pass `episode_start` (or no state) when an episode begins.

    members: policies with the same actions, which are not mixtures themselves.
    weights: [members], a distribution.

    >>> left, right = ssbrl.TabularPolicy([[1, 0]]), ssbrl.TabularPolicy([[0, 1]])
    >>> policy = ssbrl.MixturePolicy([left, right], [0.5, 0.5])
    >>> action, member = policy.predict(0)
    >>> all(policy.predict(0, member)[0] == action for _ in range(10))
    True
    """

    def __init__(self, members: Iterable[Policy], weights: ArrayLike) -> None:
        self.members = tuple(members)
        checks.distributions("weights", weights)
        self.weights = checks.finite_array("weights", weights).clip(min=0)
        if self.weights.shape != (len(self.members),):
            raise ValueError(
                f"weights must have one entry for each of {len(self.members)} members, but has "
                f"shape {self.weights.shape}."
            )
        if any(not isinstance(m, Policy) or isinstance(m, MixturePolicy) for m in self.members):
            raise ValueError("The members must be ssbrl policies, and not mixtures themselves.")
        super().__init__(self.members[0].observation_space, self.members[0].action_space)
        self.learnt_from = tuple(dict.fromkeys(x for m in self.members for x in m.learnt_from))
        self.reads_own_view = any(member.reads_own_view for member in self.members)
        for member in self.members:
            if member.action_space != self.action_space:
                raise ValueError(
                    f"The members must share their actions, but one acts in {self.action_space} "
                    f"and another in {member.action_space}."
                )

    def greedy(self) -> Policy:
        """Return the greedy policy of the heaviest member."""
        return self._derived(self.members[int(self.weights.argmax())].greedy())

    def adapted(self, observation_space: Space, action_space: Space, model: Model | None) -> Policy:
        members = [each.adapted(observation_space, action_space, model) for each in self.members]
        return self._derived(MixturePolicy(members, self.weights))

    def strategies(self, model: Model, mask: Bools) -> Strategies:
        playing = zip(self.weights, self.members, strict=True)
        return [(weight, each.strategies(model, mask)[0][1]) for weight, each in playing if weight]

    def sample(
        self, observation: Element, state: Memory, is_first: Bools, masks: Bools, rng: Generator
    ) -> Prediction:
        batch = batch_shape(self.observation_space, observation)
        playing = draw(np.broadcast_to(self.weights, (*batch, len(self.weights))), rng)
        if state is not None:
            starts = np.reshape(is_first, batch) if np.ndim(is_first) else is_first
            playing = np.where(starts, playing, np.reshape(state, batch))
        if not batch:
            return self.members[playing].sample(observation, None, None, masks, rng)[0], playing

        actions = None
        for number in np.unique(playing):
            chosen = self.members[number].sample(observation, None, None, masks, rng)[0]
            actions = chosen if actions is None else actions
            actions[playing == number] = chosen[playing == number]
        return actions, playing

    def get_settings(self) -> Tree:
        return {"members": list(self.members), "weights": self.weights}

    def __repr__(self) -> str:
        return f"MixturePolicy({len(self.members)} members)"
