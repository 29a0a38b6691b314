"""Start a DDP run's ranks on this machine.

Lightning's own launcher reruns the whole command in each rank, which in a sweep is the whole sweep.
Here each job starts its own processes and hands them its resolved settings.
"""

import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.queues import SimpleQueue
from typing import Any

import torch

from odeflow.errors import Interrupted, OdeflowError
from odeflow.training.task import TrainingError


def run_on_ranks(work: Callable[[], None], count: int) -> None:
    """Call picklable `work` in `count` processes that meet on loopback; one failure ends all."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    context = multiprocessing.get_context("spawn")
    failures = context.SimpleQueue()
    threads = max(1, torch.get_num_threads() // count)
    ranks = [
        context.Process(target=_rank, args=(work, rank, count, port, threads, failures))
        for rank in range(count)
    ]
    for process in ranks:
        process.start()
    received: list[int] = []

    def pass_on(number: int, _: Any) -> None:
        # Ranks save on SIGTERM. Ctrl-C has reached them already, and a second would cut that short.
        received.append(number)
        for process in ranks:
            process.terminate()

    handlers = {n: signal.signal(n, pass_on) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        while (alive := [p.sentinel for p in ranks if p.is_alive()]) and (
            received or not any(process.exitcode for process in ranks)
        ):
            wait(alive)
        status = next((process.exitcode for process in ranks if process.exitcode), 0)
    finally:
        for process in ranks:
            process.kill()
            process.join()
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        raise Interrupted(received[0])
    if status:
        raise TrainingError(
            f"a rank ended with status {status}" if failures.empty() else failures.get()
        )


def _rank(
    work: Callable[[], None], rank: int, count: int, port: int, threads: int, failures: SimpleQueue
) -> None:
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "TORCHELASTIC_RUN_ID": "odeflow"}
    os.environ.update({key: str(value) for key, value in (place | meeting).items()})
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(threads)
    try:
        work()
    except OdeflowError as error:
        failures.put(str(error))
        sys.exit(1)
    except Interrupted as interruption:
        sys.exit(interruption.exit_status)
