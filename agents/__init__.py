"""The learners, one to a file."""

from ssbrl.agents.brmpi import BRMPI
from ssbrl.agents.deep_ssb import DeepSSB
from ssbrl.agents.lspi import LSPI
from ssbrl.agents.model_based_minimax import ModelBasedMinimax
from ssbrl.agents.model_based_ssb import ModelBasedSSB
from ssbrl.agents.q_learning import QLearning
from ssbrl.agents.ssb_q_learning import SSBQLearning

__all__ = [
    "BRMPI",
    "LSPI",
    "DeepSSB",
    "ModelBasedMinimax",
    "ModelBasedSSB",
    "QLearning",
    "SSBQLearning",
]
