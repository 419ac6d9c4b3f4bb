import ast
import os

import pytest

import torchrecords as tr
from tests.support import ROOT

PACKAGE = ROOT / "torchrecords"
LAYERS = [
    {"__init__", "__main__"},
    {"_cli"},
    {"huggingface"},
    {"_readers", "_tfds"},
    {"_loading"},
    {"_datasets"},
    {"_writing"},
    {"_epochs"},
    {"_trainers"},
    {"_batching"},
    {"_views"},
    {"_schemas"},
    {"_images"},
    {"_catalog"},
    {"_containers"},
    {"_codecs"},
    {"_storage"},
    {"_order"},
    {"_kernels", "_errors", "_arguments", "_timing"},
    {"_platform"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports():
    """(importing file, its layer, what it imports: a layer or an outside package)."""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, parts[0], alias.name.split(".")[0]) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and node.level in (0, len(parts)):
                yield path.name, parts[0], node.module.split(".")[0]


@pytest.mark.slow
def test_imports_point_down_the_table():
    inside = [(layer, target) for _, layer, target in imports() if target in DEPTH]
    assert ("_catalog", "_storage") in inside
    assert [pair for pair in inside if DEPTH[pair[1]] <= DEPTH[pair[0]]] == []


@pytest.mark.slow
def test_torch_and_crc32c_are_imported_where_they_belong():
    with_torch = {layer for _, layer, target in imports() if target == "torch"}
    assert with_torch <= {"_loading", "_datasets", "_batching", "_tfds", "_writing"} | {
        "huggingface",
        "_epochs",
        "_trainers",
    }
    assert [file for file, _, target in imports() if target == "crc32c"] == ["crc.py"]
    assert not {target for *_, target in imports()} & {"tensorflow", "google"}


@pytest.mark.skipif(not os.environ.get("CI"), reason="only CI insists on a compiler")
def test_ci_runs_the_c_kernels():
    assert tr.KERNELS == "native"
