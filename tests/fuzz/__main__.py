"""The coverage-guided fuzzer. `tests/fuzz/run` builds for it and starts it."""

import sys
from pathlib import Path

import atheris

from tests.fuzz import targets

name, corpus, *options = sys.argv[1:]
with atheris.instrument_imports(include=["torchrecords"]):
    target = targets.target(name)

Path(corpus).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.seeds()):
    Path(corpus, f"seed-{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], corpus, *options], target.check)
atheris.Fuzz()
