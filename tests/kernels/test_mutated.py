"""The fuzzers' checks, on a fixed sample of inputs. CI also runs them under the sanitizers."""

import os
import random

import pytest

from tests.fuzz import targets as fuzz_targets
from tests.support import ROOT, needs_native

pytestmark = [needs_native, pytest.mark.slow]

MUTATIONS = int(os.environ.get("TORCHRECORDS_TEST_MUTATIONS", 1500))  # Emulators take fewer.


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 9])] = rng.randbytes(rng.choice([0, 1, 1, 1, 3]))
    return bytes(data)


@pytest.mark.slow
@pytest.mark.parametrize("name", fuzz_targets.NAMES)
def test_mutated_inputs_meet_the_fuzzers_checks(name):
    target = fuzz_targets.target(name)
    rng, corpus = random.Random(0), target.seeds()
    findings = [path.read_bytes() for path in ROOT.glob(f"tests/fuzz/findings/{name}-*")]
    assert corpus
    for data in [*corpus, *findings, *(mutated(rng, rng.choice(corpus)) for _ in range(MUTATIONS))]:
        target.check(data)
