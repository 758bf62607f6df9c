"""Reinforcement learning of policies that cannot be beaten.

The names below are the whole public interface. The modules that they come from may change.
"""

from typing import TYPE_CHECKING, Any

from ssbrl.agents.brmpi import BRMPI as BRMPI
from ssbrl.agents.deep_minimax import DeepMinimax as DeepMinimax
from ssbrl.agents.deep_ssb import DeepSSB as DeepSSB
from ssbrl.agents.fitted_q import FittedQ as FittedQ
from ssbrl.agents.lspi import LSPI as LSPI
from ssbrl.agents.model_based_minimax import ModelBasedMinimax as ModelBasedMinimax
from ssbrl.agents.model_based_ssb import ModelBasedSSB as ModelBasedSSB
from ssbrl.agents.q_learning import QLearning as QLearning
from ssbrl.agents.ssb_q_learning import SSBQLearning as SSBQLearning
from ssbrl.contract import check_agent
from ssbrl.data import Coverage, Transitions, collect, sample
from ssbrl.envs import AgainstOpponent, Episode, ModelEnv, SSBReward, WithOutcomes
from ssbrl.envs.parallel import to_parallel_env
from ssbrl.errors import ConvergenceError, NoModelError
from ssbrl.estimation import compare, evaluate
from ssbrl.experiments import SweepResult, sweep
from ssbrl.features import (
    FourierFeatures,
    FunctionFeatures,
    GaussianFeatures,
    PolynomialFeatures,
    RBFFeatures,
)
from ssbrl.files import load, save
from ssbrl.integrations.openspiel import from_openspiel
from ssbrl.judges import Judge
from ssbrl.matrix_games import solve_matrix_games
from ssbrl.metrics import (
    Comparison,
    CrossValidation,
    Estimate,
    Evaluation,
    best_response,
    exploitability,
    outcome_distribution,
    policy_error,
)
from ssbrl.models import End, MarkovGame, OutcomeMDP, model_of
from ssbrl.policies import MixturePolicy, Policy, TabularPolicy
from ssbrl.preferences import Preference, Priorities
from ssbrl.rivals import Challenge, challenge
from ssbrl.solvers import GameSolution, OutcomeSolution, solve
from ssbrl.training import Agent, History, OnlineAgent, train
from ssbrl.training.batch import BatchAgent
from ssbrl.training.registry import AGENTS as _AGENTS
from ssbrl.training.validation import cross_validate

if TYPE_CHECKING:
    from ssbrl.integrations.sb3 import SSBCallback as SSBCallback

__version__ = "0.3.0"

__all__ = [
    "AgainstOpponent",
    "Agent",
    "BatchAgent",
    "Challenge",
    "Comparison",
    "ConvergenceError",
    "Coverage",
    "CrossValidation",
    "End",
    "Episode",
    "Estimate",
    "Evaluation",
    "FourierFeatures",
    "FunctionFeatures",
    "GameSolution",
    "GaussianFeatures",
    "History",
    "Judge",
    "MarkovGame",
    "MixturePolicy",
    "ModelEnv",
    "NoModelError",
    "OnlineAgent",
    "OutcomeMDP",
    "OutcomeSolution",
    "Policy",
    "PolynomialFeatures",
    "Preference",
    "Priorities",
    "RBFFeatures",
    "SSBReward",
    "SweepResult",
    "TabularPolicy",
    "Transitions",
    "WithOutcomes",
    "best_response",
    "challenge",
    "check_agent",
    "collect",
    "compare",
    "cross_validate",
    "evaluate",
    "exploitability",
    "from_openspiel",
    "load",
    "model_of",
    "outcome_distribution",
    "policy_error",
    "sample",
    "save",
    "solve",
    "solve_matrix_games",
    "sweep",
    "to_parallel_env",
    "train",
]
__all__ += _AGENTS


def __getattr__(name: str) -> Any:
    """Import SSBCallback on first use. It brings in torch, so `__all__` leaves it out."""
    if name != "SSBCallback":
        raise AttributeError(f"module 'ssbrl' has no attribute {name!r}")
    from ssbrl.integrations.sb3 import SSBCallback

    return SSBCallback
