"""The coverage-guided fuzzer. `tests/fuzz/run` builds for it and starts it."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["torchrecords"]):
    from tests.fuzz.targets import TARGETS, seeds

name, corpus, *options = sys.argv[1:]
Path(corpus).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds(name)):
    Path(corpus, f"seed-{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], corpus, *options], TARGETS[name])
atheris.Fuzz()
