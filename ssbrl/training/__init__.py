"""The training loop, which knows no algorithm."""

from ssbrl.training.agent import Agent, Plan, Run
from ssbrl.training.history import History
from ssbrl.training.loop import train

__all__ = ["Agent", "History", "Plan", "Run", "train"]
