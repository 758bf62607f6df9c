"""Names for the values that the package passes around."""

from typing import Any, SupportsFloat, TypeAlias

import gymnasium as gym
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

# Shapes are given in the docstrings. The aliases say only what the entries are.
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Bools: TypeAlias = Any  # NumPy types any() and all() as perhaps scalar, even along an axis.
Records: TypeAlias = NDArray[Any]
Texts: TypeAlias = NDArray[Any]  # of Python strings
Column: TypeAlias = NDArray[Any]  # of a log: numbers [n, ...], or names [n] as objects
Sparse: TypeAlias = sparse.csr_array
DenseOrSparse: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix

# An observation or an action. Its type is whatever the user's space says.
Element: TypeAlias = Any
Space: TypeAlias = gym.Space[Element]
Env: TypeAlias = gym.Env[Element, Element]
VectorEnv: TypeAlias = gym.vector.VectorEnv[Element, Element, Any]
Info: TypeAlias = dict[str, Any]
Arguments: TypeAlias = dict[str, Any]  # of Transitions, by keyword
Wrapper: TypeAlias = gym.Wrapper[Element, Element, Element, Element]
ResetResult: TypeAlias = tuple[Element, Info]
StepResult: TypeAlias = tuple[Element, SupportsFloat, bool, bool, Info]
