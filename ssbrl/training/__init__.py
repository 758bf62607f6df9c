"""The bases of every learner, and the training loop, which knows no algorithm."""

from ssbrl.training.agent import Agent
from ssbrl.training.history import History
from ssbrl.training.loop import train
from ssbrl.training.online import OnlineAgent
from ssbrl.training.run import Plan, Run
