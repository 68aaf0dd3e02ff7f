"""Cholesky's method, in place. SciPy's own wrappers hold Python's lock, which would stall `watch`."""

import ctypes

import numpy as np
import scipy.linalg.cython_lapack

_BLOCK = 256
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def solve_in_place(matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """matrix⁻¹ · targets. The matrix is float32 and positive definite, and is left as its factor."""
    size, columns = len(matrix), np.array(targets.T, np.float32, order="C")
    _call("sposv", size, len(columns), matrix, size, columns, size)
    return columns.T


def invert_in_place(matrix: np.ndarray) -> np.ndarray:
    """For a float32 matrix that is positive definite."""
    size = len(matrix)
    _call("spotrf", size, matrix, size)
    _call("spotri", size, matrix, size)
    for start in range(0, size, _BLOCK):  # LAPACK has filled one triangle.
        rows, after = slice(start, start + _BLOCK), slice(start + _BLOCK, None)
        matrix[rows, rows] = np.triu(matrix[rows, rows]) + np.triu(matrix[rows, rows], 1).T
        matrix[after, rows] = matrix[rows, after].T
    return matrix


def _call(name: str, *arguments: int | np.ndarray) -> None:
    """On the lower triangle as Fortran sees it, which is NumPy's upper one."""
    if not all(
        isinstance(each, int) or (each.dtype == np.float32 and each.flags.carray) for each in arguments
    ):
        raise TypeError("LAPACK needs contiguous, writable float32 arrays")
    capsule = scipy.linalg.cython_lapack.__pyx_capi__[name]
    *arrays, status = (np.array(each, np.intc) if isinstance(each, int) else each for each in (*arguments, 0))
    routine = ctypes.CFUNCTYPE(None)(_pointer_of(capsule, _name_of(capsule)))
    routine(b"L", *(each.ctypes for each in (*arrays, status)))
    if status:
        raise np.linalg.LinAlgError(f"{name} failed with status {status}")
