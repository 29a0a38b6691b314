"""Repeatable draws that leave the caller's random stream alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive_seed(*keys: int) -> int:
    """One well-mixed seed for each combination of keys, such as a run's seed, step and rank."""
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


def reseed(seed: int) -> None:
    """Seed the CPU and the current GPU. `torch.manual_seed` is too slow to call at every step."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices):
        reseed(seed)
        yield
