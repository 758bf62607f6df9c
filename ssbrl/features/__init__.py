"""Feature maps, which make Q(s, a, b) a linear function of some weights."""

from ssbrl.features.basis import Basis, FeaturesLike, basis_for
from ssbrl.features.coordinates import FourierFeatures, PolynomialFeatures, RBFFeatures
from ssbrl.features.maps import FeatureMap, FunctionFeatures, GaussianFeatures
