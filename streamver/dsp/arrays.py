"""Names for the array types that the signatures use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Pcm = NDArray[np.int16]
Records = NDArray[Any]  # a structured array; numba compiles its field sizes in
