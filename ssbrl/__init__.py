"""Reinforcement learning of policies that cannot be beaten.

The names below are the whole public interface. The modules that they come from may change.
"""

from ssbrl.agents import QLearning, SSBQLearning
from ssbrl.data import Coverage, Transitions, collect, sample
from ssbrl.envs import AgainstOpponent, Episode, ModelEnv, WithOutcomes
from ssbrl.errors import ConvergenceError, NoModelError
from ssbrl.files import load, save
from ssbrl.matrix_games import solve_matrix_games
from ssbrl.metrics import (
    Comparison,
    Estimate,
    Evaluation,
    best_response,
    compare,
    evaluate,
    exploitability,
    outcome_distribution,
    policy_error,
)
from ssbrl.models import End, MarkovGame, OutcomeMDP, model_of
from ssbrl.policies import MixturePolicy, Policy, TabularPolicy
from ssbrl.preferences import Preference
from ssbrl.solvers import GameSolution, OutcomeSolution, solve
from ssbrl.training import History, train

__version__ = "0.1.0"

__all__ = [
    "AgainstOpponent",
    "Comparison",
    "ConvergenceError",
    "Coverage",
    "End",
    "Episode",
    "Estimate",
    "Evaluation",
    "GameSolution",
    "History",
    "MarkovGame",
    "MixturePolicy",
    "ModelEnv",
    "NoModelError",
    "OutcomeMDP",
    "OutcomeSolution",
    "Policy",
    "Preference",
    "QLearning",
    "SSBQLearning",
    "TabularPolicy",
    "Transitions",
    "WithOutcomes",
    "best_response",
    "collect",
    "compare",
    "evaluate",
    "exploitability",
    "load",
    "model_of",
    "outcome_distribution",
    "policy_error",
    "sample",
    "save",
    "solve",
    "solve_matrix_games",
    "train",
]
