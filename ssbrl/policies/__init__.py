"""Policies: what solvers and agents hand out, and what measures take."""

from ssbrl.policies.foreign import PolicyLike, as_policy, strategies
from ssbrl.policies.mixture import MixturePolicy
from ssbrl.policies.policy import CategoricalPolicy, Policy, draw, normalised, one_hot
from ssbrl.policies.tabular import TabularPolicy, policy_over
