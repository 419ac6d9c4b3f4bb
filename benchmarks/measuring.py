"""Clocks, memory readings and fresh processes. The readings need Linux."""

import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

MB = 10**6


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def process_cpu_seconds(process):
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def memory(field, process="self", table="status"):
    """A line of /proc/PID/status or a table like it, in MB."""
    text = Path(f"/proc/{process}/{table}").read_text()
    return int(re.search(rf"^{field}:\s+(\d+) kB", text, re.MULTILINE)[1]) * 1024 / MB


def peak_growth(action):
    """How far resident memory rises during `action`, in MB."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = memory("VmRSS")
    action()
    return memory("VmHWM") - before


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def in_turns(epoch, names, runs, warm_up=None):
    """For each name, an array with a row of the figures that `epoch(name)` returns in each run.

    Each contender has a process of its own, and they take turns, so that a noisy minute is shared
    among them. They all warm up first, by default with an epoch.
    """
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        for ready in [pool.submit(warm_up or epoch, name) for name, pool in pools.items()]:
            ready.result()
        turns = [
            [pool.submit(epoch, name).result() for name, pool in pools.items()] for _ in range(runs)
        ]
    return dict(zip(names, np.swapaxes(turns, 0, 1), strict=True))


def medians(results):
    return {name: np.median(runs, axis=0) for name, runs in results.items()}


def verdict(met, target):
    return f"target {target}{'' if met else ', missed'}"
