"""Policies: what solvers and agents hand out, and what measures take."""

from ssbrl.policies.mixture import MixturePolicy
from ssbrl.policies.policy import CategoricalPolicy, Policy, normalised, one_hot
from ssbrl.policies.tabular import TabularPolicy

__all__ = ["CategoricalPolicy", "MixturePolicy", "Policy", "TabularPolicy", "normalised", "one_hot"]
