"""Regressions on tables of mixed columns, by scikit-learn and LightGBM, imported on first use.

Points are Floats [n, k], with NaN for a blank. A column that `is_category` marks holds the
positions of its categories. A predictor is a function of points, and is saved as plain data.
"""

from ssbrl.regression.design import Design
from ssbrl.regression.effects import fit_effects
from ssbrl.regression.folds import CrossFitted, cross_fit, episode_folds
from ssbrl.regression.means import fit_mean
from ssbrl.regression.predictors import Blend, BoostedTrees, LinearPredictor, Predictor
from ssbrl.regression.propensities import Propensities, fit_propensities

PREDICTORS = (Blend, BoostedTrees, Design, LinearPredictor, Propensities)  # A file may hold these.
