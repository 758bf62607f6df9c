"""Logs of play."""

from ssbrl.data.collection import collect, sample
from ssbrl.data.coverage import Coverage
from ssbrl.data.transitions import Transitions, check_countable, step_weights
