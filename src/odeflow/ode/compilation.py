from collections.abc import Callable
import torch
class Compilation:
    def __init__(self, mode): self.mode=mode; self.f=None
    def choose(self, function, x):
        if self.mode is not True: return function
        self.f = self.f or torch.compile(function, dynamic=False)
        return self.f
