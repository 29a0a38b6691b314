"""odeflow against its peers: same weights, batches and trace estimator, on one core (Linux).

    python benchmarks/speed.py [CASE ...] [--only TEXT ...] [--keep FOLDER]

First each contender is given the loosest tolerance at which neither its value nor its gradient is
further from a float64 solve than the recipe's. Then all are timed, each in a process of its own
and on fresh batches. `--keep` stores the first part, and skips whatever it finds stored.
"""

import argparse
import math
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from speed_cases import CASES, COMPILED, OURS, RECIPE, Call
from tables import print_header, print_row
from torch import Tensor

RUNG = 1.5
MAX_TRIALS = 8
SETTLING_SOLVES = 3
SECONDS_OF_TIMING = 10
CHECKED_BATCH, OTHER_BATCH = 10_000, 10_001


def solve(call: Call, name: str, tolerance: float, seed: int) -> tuple[list[Tensor], float]:
    batch = CASES[name].batch(seed)
    torch.manual_seed(1)  # Fixes Hutchinson's probe.
    start = time.perf_counter()
    return call(tolerance, *batch), time.perf_counter() - start


def settle(call: Call, name: str, tolerance: float) -> None:
    """A warm start takes a few solves to settle, and may then take fewer steps."""
    for seed in range(SETTLING_SOLVES):
        solve(call, name, tolerance, OTHER_BATCH + seed)


def errors(result: list[Tensor], truth: list[Tensor]) -> list[float]:
    """The value's root mean square error, and the gradient's relative error."""
    value = float((result[0] - truth[0]).square().mean().sqrt())
    return [value, *(float((result[1] - true).norm() / true.norm()) for true in truth[1:])]


def prepare(name: str) -> dict[str, Any]:
    """The trained weights, and a float64 solve at a thousandth of the recipe's tolerance."""
    case = CASES[name]
    torch.manual_seed(0)
    case.fit(field := case.field())
    weights = {key: value.clone() for key, value in field.state_dict().items()}
    call = case.ours(field.double())

    def in_float64(tolerance: float, *batch: Tensor) -> list[Tensor]:
        return call(tolerance, *(part.double() for part in batch))

    truth, _ = solve(in_float64, name, case.tolerance / 1_000, CHECKED_BATCH)
    return {"weights": weights, "truth": truth}


def contender(name: str, label: str, prepared: dict[str, Any]) -> Call:
    field = CASES[name].field()
    field.load_state_dict(prepared["weights"])
    return CASES[name].contenders()[label](field)


def calibrate(name: str, label: str, prepared: dict, earlier: dict[str, dict]) -> dict[str, Any]:
    """The contender's tolerance, the time of one call, and how much longer the first took."""
    call, usual = contender(name, label, prepared), CASES[name].tolerance
    if label.startswith(RECIPE):
        result, seconds = solve(call, name, usual, CHECKED_BATCH)
        return {"tolerance": usual, "seconds": seconds, "errors": errors(result, prepared["truth"])}
    found: dict[str, Any] = {}
    if "compiled" in label or "diffrax" in label:
        first, second = (solve(call, name, 100 * usual, OTHER_BATCH)[1] for _ in range(2))
        found["compile"] = first - second
    if label == COMPILED:
        return earlier[OURS] | found
    rung, passed, failed = 0, -math.inf, math.inf
    for _ in range(MAX_TRIALS):
        if "odeflow" in label:
            settle(call, name, usual * RUNG**rung)
        result, seconds = solve(call, name, usual * RUNG**rung, CHECKED_BATCH)
        pairs = zip(errors(result, prepared["truth"]), earlier[RECIPE]["errors"], strict=True)
        excess = max(error / allowed for error, allowed in pairs)
        if excess <= 1 or passed == -math.inf:
            found |= {"tolerance": usual * RUNG**rung, "seconds": seconds}
        passed, failed = (rung, failed) if excess <= 1 else (passed, rung)
        if failed - passed == 1:
            break
        rung = max(passed + 1, min(rung - round(math.log(excess, RUNG)), failed - 1))
    return found


def measure(name: str, label: str, prepared: dict, settings: dict) -> dict[str, Any]:
    call, tolerance = contender(name, label, prepared), settings["tolerance"]
    seconds = settings["seconds"]
    if "odeflow" in label:
        settle(call, name, tolerance)
    elif seconds < 5 or "compile" in settings:
        solve(call, name, tolerance, OTHER_BATCH)
    repeats = 1 if seconds > 40 else max(3, min(round(SECONDS_OF_TIMING / seconds), 30))
    times = [solve(call, name, tolerance, 20_000 + n)[1] for n in range(repeats - 1)]
    result, last = solve(call, name, tolerance, CHECKED_BATCH)
    times.append(last)
    return {"times": times, "errors": errors(result, prepared["truth"]), "peak": peak_megabytes()}


def measure_matched(name: str, label: str, prepared: dict, settings: dict) -> dict[str, Any]:
    """A warm start's steps depend on the batches before, so check the accuracy after timing too."""
    chosen = dict(settings[label])
    for _ in range(MAX_TRIALS):
        found = chosen | isolated(measure, name, label, prepared, chosen)
        pairs = zip(found["errors"], settings[RECIPE]["errors"], strict=True)
        if "odeflow" not in label or all(error <= allowed for error, allowed in pairs):
            break
        chosen["tolerance"] /= RUNG
    return found


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process, so that no contender inherits another's memory."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["speed_cases"])
    with ProcessPoolExecutor(1, context, torch.set_num_threads, (1,)) as pool:
        return pool.submit(function, *arguments).result()


def stored(path: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    if not path.exists():
        torch.save(isolated(function, *arguments), path)
    return torch.load(path)


def compare(name: str, folder: Path, only: list[str], is_timed: bool) -> None:
    prepared, settings = stored(folder / name, prepare, name), {}
    for label in CASES[name].contenders():
        if label in (RECIPE, OURS) or any(text in label for text in only):
            path = folder / f"{name}, {label}"
            settings[label] = stored(path, calibrate, name, label, prepared, settings)
    baseline = 0.0
    for label in settings if is_timed else ():
        found = measure_matched(name, label, prepared, settings)
        middle, least, most = (f(found["times"]) * 1e3 for f in (statistics.median, min, max))
        baseline = baseline or middle
        digits = int(middle < 100)
        print_row(
            name,
            label,
            f"{found['tolerance']:.1e}",
            *[*(f"{error:.1e}" for error in found["errors"]), ""][:2],
            f"{middle:,.{digits}f} ({least:,.{digits}f} to {most:,.{digits}f})",
            f"{baseline / middle:.1f}",
            f"{found['compile']:.0f}" if "compile" in found else "",
            f"{found['peak']:,.0f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--only", nargs="+", default=[""], help="contenders, by part of a name")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--untimed", action="store_true", help="stop after the first part")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    # XLA has no setting for its number of threads.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    accuracy = ("Tolerance", "Value error", "Gradient error")
    print_header("Case", "By", *accuracy, "ms", "Speed-up", "Compile, s", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "compiled")
        for name in options.cases or CASES:
            compare(name, folder, options.only, not options.untimed)


if __name__ == "__main__":
    main()
