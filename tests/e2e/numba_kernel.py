"""Compiles a Numba kernel after COUNT others: numba_kernel.py OUTPUT COUNT FACTOR"""

import sys
from pathlib import Path

from numba import cuda, float32, void

FACTOR = int(sys.argv[3])


def scale(values):
    values[cuda.grid(1)] *= FACTOR


def clear(values):
    values[0] = 0


for function in [clear] * int(sys.argv[2]) + [scale]:
    ptx, _ = cuda.compile_ptx(function, void(float32[:]), cc=(8, 0))
Path(sys.argv[1]).write_text(ptx)
