"""Logs of play."""

from ssbrl.data.collection import collect, sample
from ssbrl.data.tally import Coverage
from ssbrl.data.transitions import Transitions
