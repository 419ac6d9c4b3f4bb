"""Records per second beside tf.data, tfrecord and DALI, and the ratios against their targets.

throughput.py                                    every contender on every workload
throughput.py --paths                            the paths that have a target, and their peers
throughput.py --paths window --workloads tokens  one cell of that table
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from contenders import CONTENDERS
from workloads import DATA, WORKLOADS, prepare

TARGETS = {
    ("map-style", "tfrecord"): {"tabular": 25, "tokens": 14, "images": 1.8},
    ("global", "tf.data"): {"tabular": 6, "tokens": 6, "images": 5, "fixed": 6},
    ("window", "tf.data"): {"tabular": 15, "tokens": 8, "tokens-gzip": 3},
    ("global, 2 workers", "tf.data"): {"tabular": 3, "tokens": 1.3, "images": 1.3, "fixed": 1.3},
    ("global", "DALI"): {},
    ("global", "the limit"): {},
    ("index", "tfrecord2idx"): {},
}
PATHS = [path for (path, _), targets in TARGETS.items() if targets]
TF_DATA = ("tf.data", "tf.data, 8 MiB buffer")  # The better of the two is the peer.


def applies(name, workload):
    if name == "DALI" and not (find_spec("nvidia") and find_spec("nvidia.dali")):
        return False
    if name == "window, standard zlib":
        return workload.compressed
    if workload.compressed:
        return name.startswith(("window", "tf.data", "Python"))
    return bool(workload.features) or not name.startswith(("tfrecord", "DALI", "index"))


def contenders_for(paths, workload):
    """Those of the paths that have a target on this workload, and their peers."""
    names = set()
    for (path, peer), targets in TARGETS.items():
        if path in paths and workload.name in targets:
            names |= {path, *(TF_DATA if peer == "tf.data" else [peer])}
    return [name for name in CONTENDERS if name in names]


def measure(workload, names, runs):
    """The contenders take turns, so that a noisy minute is shared among them."""
    script = Path(__file__).with_name("contenders.py")
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options["env"] = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
    results = {name: [] for name in names}
    with ExitStack() as stack:
        processes = {}
        for name in names:
            command = [sys.executable, script, name, workload.name, str(workload.shrink)]
            processes[name] = stack.enter_context(subprocess.Popen(command, **options))
        for name, process in processes.items():
            assert process.stdout.readline() == "ready\n", f"{name} did not start"
        for _ in range(runs):
            for name, process in processes.items():
                print(file=process.stdin, flush=True)
                results[name].append(json.loads(process.stdout.readline()))
    return {
        name: {key: median(run[key] for run in done) for key in done[0]} | {"runs": done}
        for name, done in results.items()
    }


def rate_of(results, name):
    names = TF_DATA if name == "tf.data" else [name]
    return max((results[name]["rate"] for name in names if name in results), default=None)


def print_tables(results):
    def row(*cells):
        print("| " + " | ".join(cells) + " |")

    def figure(result):
        return f"{result['rate'] / 1e3:,.1f} ({result['cpu_us']:.3g})" if result else ""

    def ratio(results, ours, peer, target):
        own, other = rate_of(results, ours), rate_of(results, peer)
        if not (own and other):
            return ""
        goal = f" ({target}{'' if own / other >= target else ', missed'})" if target else ""
        return f"{own / other:.{1 if own > 3 * other else 2}f}{goal}"

    print("Thousands of records per second (CPU microseconds per record)\n")
    row("", *results)
    row(*["---"] * (len(results) + 1))
    for name in CONTENDERS:
        if any(name in found for found in results.values()):
            row(name, *(figure(found.get(name)) for found in results.values()))
    print("\nRatios (target)\n")
    row("Path", "Against", *results)
    row(*["---"] * (len(results) + 2))
    for pair, targets in TARGETS.items():
        cells = [ratio(found, *pair, targets.get(name)) for name, found in results.items()]
        if any(cells):
            row(*pair, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    which.add_argument("--paths", nargs="*", choices=PATHS)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="use 1/N of the records")
    arguments = parser.parse_args()
    results = {}
    for name in arguments.workloads:
        workload = WORKLOADS[name].shrunk(arguments.shrink)
        if arguments.paths is None:
            names = [one for one in arguments.contenders if applies(one, workload)]
        else:
            names = contenders_for(arguments.paths or PATHS, workload)
        if names:
            results[name] = measure(prepare(workload), names, arguments.runs)
            (DATA / "throughput.json").write_text(json.dumps(results, indent=1))
    print_tables(results)


if __name__ == "__main__":
    main()
