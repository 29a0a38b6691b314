"""Turn the `strategy` group into devices and processes."""

import os
from typing import Any

import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy

from odeflow.errors import InputError, check_choice, check_positive
from odeflow.runs.checkpoints import Config

STRATEGIES = ("auto", "cpu", "gpu", "ddp", "ddp_cpu")


def is_distributed(strategy: Config) -> bool:
    return strategy["name"] in ("ddp", "ddp_cpu")


def launched_rank() -> int | None:
    """This process's rank, if torchrun, srun or odeflow itself started it as one of several."""
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"])
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        return int(os.environ["SLURM_PROCID"])
    return None


def accelerator(strategy: Config) -> str:
    """`cuda` or `cpu`. Apple's GPU is never chosen: the column transforms need float64."""
    name = check_choice("strategy", strategy["name"], STRATEGIES)
    if name in ("gpu", "ddp") and not torch.cuda.is_available():
        instead = "cpu" if name == "gpu" else "ddp_cpu"
        raise InputError(f"strategy={name} needs a CUDA GPU and finds none: use strategy={instead}")
    return "cuda" if name not in ("cpu", "ddp_cpu") and torch.cuda.is_available() else "cpu"


def fastest_precision(strategy: Config) -> str:
    """Mixed where the hardware multiplies in bfloat16. Emulated, that is slower than float32."""
    if accelerator(strategy) == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bf16-mixed" if is_native else "32-true"


def local_processes(strategy: Config) -> int:
    """How many ranks run on this machine."""
    if not is_distributed(strategy):
        return 1
    if "LOCAL_WORLD_SIZE" in os.environ:
        return int(os.environ["LOCAL_WORLD_SIZE"])
    if launched_rank() is not None and "SLURM_STEP_NUM_NODES" in os.environ:
        return int(os.environ["SLURM_STEP_NUM_TASKS"]) // int(os.environ["SLURM_STEP_NUM_NODES"])
    is_gpu, devices = accelerator(strategy) == "cuda", strategy["devices"]
    devices = (torch.cuda.device_count() if is_gpu else 2) if devices == "auto" else devices
    check_positive("strategy.devices", devices, whole=True)
    if is_gpu and devices > torch.cuda.device_count():
        raise InputError(
            f"strategy.devices is {devices}; there are {torch.cuda.device_count()} GPUs"
        )
    return devices


def device_options(strategy: Config, plugins: list[Any]) -> dict[str, Any]:
    """The Trainer's arguments."""
    options: dict[str, Any] = {"accelerator": accelerator(strategy)}
    if not is_distributed(strategy):
        # Left alone, Lightning would take one task of a SLURM job for a rank of a larger run.
        return {**options, "devices": 1, "plugins": [*plugins, LightningEnvironment()]}
    devices = local_processes(strategy)
    ranks = int(os.environ.get("WORLD_SIZE") or os.environ["SLURM_STEP_NUM_TASKS"])
    # Every rank fits the same transforms itself, and a broadcast could meet a rank that has failed.
    ddp = DDPStrategy(broadcast_buffers=False)
    return options | {
        "devices": devices,
        "num_nodes": ranks // devices,
        "strategy": ddp,
        "plugins": plugins,
    }
