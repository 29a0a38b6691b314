"""Keep the memory that one training step frees, for the next."""

import ctypes
import os
import platform
from functools import cache

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
NEVER = -1
LARGEST_KEPT_BLOCK = 32 * 2**20


@cache
def keep_freed_memory() -> None:
    """glibc hands freed tensors back to the system, and faulting them in again can halve speed.

    This holds for the whole process, as PyTorch's cache does on a GPU. A user's own setting wins.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, NEVER)
        mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
