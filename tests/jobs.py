"""Running scripts in processes that are forked from one which has imported torch, and no more.

Importing torch takes longer than most examples do. A job ends without Python's own shutdown, so a
test of an exit uses `python` or `torchrun` from `tests.support`.
"""

import gc
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

import torch

from tests.support import torchrun_options

FORKSERVER = multiprocessing.get_context("forkserver")
FORKSERVER.set_forkserver_preload(["torch._dynamo", "torch.distributed.run"])


def job(script, *arguments, ranks=None, cwd=".", check=True):
    """Run the script, under torchrun if there are `ranks`. A hang fails the test."""
    command = list(map(str, [script, *arguments]))
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = FORKSERVER.Process(
            target=_run, args=(command, ranks, cwd, {**os.environ}, outputs)
        )
        process.start()
        process.join(240)
        result = CompletedProcess(command, process.exitcode, *map(Path.read_text, outputs))
        process.terminate()  # On which torchrun ends its ranks.
    assert result.returncode is not None, f"It hangs.\n{result.stdout}{result.stderr}"
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def _run(command, ranks, cwd, environment, outputs):
    gc.freeze()  # Or each collection goes through all of torch.
    torch.seed()  # Or two jobs would agree though they set no seed.
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    multiprocessing.set_start_method("fork", force=True)
    if ranks:
        from torch.distributed.run import main

        main([*torchrun_options(ranks), "--start-method=fork", "--run-path", *command])
    else:
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")
