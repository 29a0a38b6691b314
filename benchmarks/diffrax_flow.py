"""A concatsquash CNF's training step in diffrax, under jit."""

import math
from collections.abc import Callable
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch import Tensor

ACTIVATIONS = {"tanh": jnp.tanh, "softplus": jax.nn.softplus}
MAX_STEPS = 128
ADJOINTS = {
    # With a checkpoint for every step, it retakes each step only once.
    "checkpoint": diffrax.RecursiveCheckpointAdjoint(checkpoints=MAX_STEPS),
    "backsolve": diffrax.BacksolveAdjoint(),
}


def training_step(
    field: Any, exact: bool, adjoint: str, method: str
) -> Callable[..., list[Tensor]]:
    """Maps a tolerance and a batch to the log-densities and the flat gradient."""
    names = [name for name, _ in field.blocks[0].named_parameters()]
    weights = [[jnp.array(p.detach().numpy()) for p in b.parameters()] for b in field.blocks]

    def velocity(weights: Any, t: Any, x: Any) -> Any:
        for index, arrays in enumerate(weights):
            block = dict(zip(names, arrays, strict=True))
            x = ACTIVATIONS[field.activation](x) if index else x
            gate = jax.nn.sigmoid(block["gate_rate"] * t + block["gate_bias"])
            x = (x @ block["weight"].T + block["bias"]) * gate + block["drift"] * t
        return x

    def slopes(t: Any, state: Any, arguments: Any) -> Any:
        weights, probe = arguments
        f, push = jax.linearize(lambda x: velocity(weights, t, x), state[0])
        axes = (jnp.broadcast_to(axis, f.shape) for axis in np.eye(f.shape[1], dtype="float32"))
        return f, sum((push(vectors) * vectors).sum(1) for vectors in (axes if exact else [probe]))

    @jax.jit
    def value_and_gradient(weights: Any, x: Any, probe: Any, tolerance: Any) -> Any:
        def loss(weights: Any) -> Any:
            z, log_det = diffrax.diffeqsolve(
                diffrax.ODETerm(slopes),
                getattr(diffrax, method)(),
                t0=0.0,
                t1=1.0,
                dt0=None,
                y0=(x, jnp.zeros(len(x))),
                args=(weights, probe),
                stepsize_controller=diffrax.PIDController(tolerance, tolerance),
                adjoint=ADJOINTS[adjoint],
                max_steps=MAX_STEPS,
            ).ys
            log_prob = log_det[0] - ((z[0] ** 2).sum(1) + x.shape[1] * math.log(math.tau)) / 2
            return -log_prob.mean(), log_prob

        gradient, log_prob = jax.grad(loss, has_aux=True)(weights)
        return log_prob, jnp.concatenate([part.ravel() for part in jax.tree.leaves(gradient)])

    def step(tolerance: float, x: Tensor) -> list[Tensor]:
        probe = torch.randint_like(x, 2) * 2 - 1
        results = value_and_gradient(weights, x.numpy(), probe.numpy(), np.float32(tolerance))
        return [torch.from_numpy(np.array(result)) for result in results]

    return step
