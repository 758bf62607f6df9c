"""How good a policy is: exactly from a model, or estimated without one."""

from ssbrl.metrics.exact import best_response, exploitability, outcome_distribution, policy_error
from ssbrl.metrics.results import Comparison, CrossValidation, Estimate, Evaluation
