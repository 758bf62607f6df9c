"""The learners, one to a file."""

from ssbrl.agents.q_learning import QLearning
from ssbrl.agents.ssb_q_learning import SSBQLearning

__all__ = ["QLearning", "SSBQLearning"]
