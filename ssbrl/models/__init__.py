"""Exact models of finite problems, and what can be read off an env without one."""

from ssbrl.models.declaration import End
from ssbrl.models.markov_game import MarkovGame
from ssbrl.models.model import Model
from ssbrl.models.outcome_mdp import OutcomeMDP
from ssbrl.models.problems import model_of
from ssbrl.models.signature import Signature, signature_of

__all__ = ["End", "MarkovGame", "Model", "OutcomeMDP", "Signature", "model_of", "signature_of"]
