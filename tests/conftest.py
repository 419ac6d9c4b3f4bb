import gc
import importlib
import multiprocessing
import os
import pkgutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest

import torchrecords as tr
from tests.support import end_abandoned_workers_soon
from torchrecords import _kernels

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["NO_GCE_CHECK"] = "true"
# Idle OpenMP threads spin, which starves the processes that tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each new Python compiles the package again.
if sys.platform != "win32":
    os.environ["GLOO_SOCKET_IFNAME"] = next(n for _, n in socket.if_nameindex() if n[:2] == "lo")


def pytest_configure(config):
    if config.getoption("dist", None) == "load":
        config.option.dist = "loadfile"  # So that no costly fixture is made in each of the workers.
    if sys.platform != "win32":
        multiprocessing.set_start_method("fork", force=True)  # Tests of the others name them.
    config.addinivalue_line("filterwarnings", "ignore:This DataLoader will create")
    config.addinivalue_line("filterwarnings", "ignore:.*use of fork.. may lead to deadlocks")


@pytest.fixture(autouse=True)
def quick_collections():
    """Trainers run the collector often, and it would go through all that has been imported."""
    end_abandoned_workers_soon()
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def caches(tmp_path_factory):
    """They are apart, as pytest lists its own folder each time that it makes one in it."""
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(autouse=True)
def cache(caches, monkeypatch):
    """Every test starts with an empty cache of its own."""
    folder = Path(tempfile.mkdtemp(dir=caches))
    monkeypatch.setenv("TORCHRECORDS_CACHE", str(folder))
    return folder


@pytest.fixture(params=["native", "python"])
def kernels(request, monkeypatch):
    """Runs a test once with the C kernels and once with their twins."""
    if request.param == tr.KERNELS:
        return request.param
    if request.param == "native":
        pytest.skip("the C kernels are not in use")
    for name in ("TFRecordDataset", "TFRecordReader", "TFRecordWriter", "RecordLoader"):
        getattr(tr, name)  # Modules imported later would keep the twins.
    twins = {"KERNELS": "python"}
    for name in {found.name for found in pkgutil.iter_modules(_kernels.__path__)} - {"_native"}:
        module = vars(importlib.import_module(f"torchrecords._kernels.{name}"))
        twins |= {kernel: module[kernel] for kernel in _kernels.__all__ if kernel in module}
    natives = {name: getattr(_kernels, name) for name in twins}
    for name, module in list(sys.modules.items()):
        if name.startswith("torchrecords._") and not name.startswith("torchrecords._kernels"):
            for kernel in twins:
                if vars(module).get(kernel) is natives[kernel]:
                    monkeypatch.setattr(module, kernel, twins[kernel])
    return request.param


@pytest.fixture
def scans(monkeypatch):
    """The names of the files that get scanned."""
    from torchrecords._catalog import build, opening, scanning

    names = []

    def counting(file, *arguments, **options):
        names.append(os.path.basename(file.name))
        return scanning.scan_file(file, *arguments, **options)

    for module in (build, opening):
        monkeypatch.setattr(module, "scan_file", counting)
    return names


@pytest.fixture
def http(tmp_path):
    from tests.http_server import Server

    with Server(tmp_path) as server:
        yield server
