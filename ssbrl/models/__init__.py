"""Exact models of finite problems."""

from ssbrl.models.declaration import End
from ssbrl.models.markov_game import MarkovGame
from ssbrl.models.model import Model
from ssbrl.models.outcome_mdp import OutcomeMDP
from ssbrl.models.problems import Problem, model_of
