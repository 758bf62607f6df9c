"""The logger's own return. It needs no model of the logger, who may change or have a memory.

It is the mean of the log's returns. Only where episodes were cut off do values come in.
"""

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.estimation.counted import CountedLog, CountedPlay
from ssbrl.estimation.doubly_robust import DoublyRobust, Errors, Values
from ssbrl.estimation.fitted import FittedLog
from ssbrl.estimation.steps import Steps
from ssbrl.estimation.trajectories import TrajectoryWeights


def logger_estimator(steps: Steps, is_counted: bool) -> DoublyRobust:
    # Under a time limit, the few episodes that reach it are the only word on what it leaves.
    fewest = np.sqrt(len(steps.groups)) if steps.limit is None else 0
    weights = TrajectoryWeights(steps, np.ones(len(steps.time)), fewest)
    if is_counted and steps.is_cut.any() and steps.limit is None:
        continued = _Continued(weights)
        return DoublyRobust(steps, continued.play.values, continued)
    return DoublyRobust(steps, FittedLog(steps).logged_values, weights)


class _Continued:
    """The log's own episodes for as long as enough are watched, and then the counted model."""

    def __init__(self, watched: TrajectoryWeights) -> None:
        log = CountedLog(watched.steps, by_action=False)
        size, successors = len(log.rows), log.counts.successors[log.counts.step_edges]
        start = np.bincount(successors, watched.beyond, size)[:size]
        self.watched, self.play = watched, CountedPlay(log, np.ones((size, 1)), start)
        self.weights, self.support = watched.weights + self.play.weights, self.play.support
        self.gap = self.play.gap

    def errors(self, rewards: Floats, values: Values) -> Errors:
        watched, later = (each.errors(rewards, values) for each in (self.watched, self.play))
        by_step, weight = watched.by_step + later.by_step, max(watched.weight, later.weight)
        return later._replace(by_step=by_step, weight=weight)
