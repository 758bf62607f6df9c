"""What a regression returns: functions of points that are saved as arrays and text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.compiled import thread_slices
from ssbrl.io.archive import Savable, Tree
from ssbrl.regression.design import MOST_ENTRIES, Design

ROWS_PER_THREAD = 250_000  # With fewer, LightGBM's threads mostly wait on a busy machine.


class Predictor(Savable):
    """A function from points [n, k] to a number for each, [n], or to several, [n, outputs]."""

    def __call__(self, points: Floats) -> Floats:
        raise NotImplementedError


@dataclass
class LinearPredictor(Predictor):
    design: Design
    coefficients: Floats  # [width] or [width, outputs]

    def __call__(self, points: Floats) -> Floats:
        blocks = np.array_split(points, 1 + len(points) * self.design.width // MOST_ENTRIES)
        return np.concatenate([self.design(block) @ self.coefficients for block in blocks])

    def get_settings(self) -> Tree:
        return {"design": self.design, "coefficients": self.coefficients}


@dataclass
class BoostedTrees(Predictor):
    text: str  # in LightGBM's own format, which its later versions read

    def __call__(self, points: Floats) -> Floats:
        if not len(points):
            return self(np.zeros((1, points.shape[1])))[:0]
        return self._booster.predict(points, raw_score=True, num_threads=threads_for(len(points)))

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    def get_settings(self) -> Tree:
        return {"text": self.text}


@dataclass
class Blend(Predictor):
    """A weighted sum of predictors."""

    parts: list[Predictor]
    weights: list[float]

    def __call__(self, points: Floats) -> Floats:
        terms = zip(self.weights, self.parts, strict=True)
        return np.asarray(sum(weight * part(points) for weight, part in terms))

    def get_settings(self) -> Tree:
        return {"parts": self.parts, "weights": self.weights}


def threads_for(rows: int) -> int:
    return len(thread_slices(rows, least=ROWS_PER_THREAD))
