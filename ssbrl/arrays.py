"""Names for the arrays that the package passes around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

# Shapes are given in the docstrings. The aliases say only what the entries are.
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Bools: TypeAlias = Any  # NumPy types any() and all() as perhaps scalar, even along an axis.
Records: TypeAlias = NDArray[Any]
