"""Telling whether the user's code has drawn from a generator that the whole process shares."""

import pickle
import random

import numpy as np
import torch


def global_states() -> tuple[object, ...]:
    """Equal before and after some code, unless it used torch's, NumPy's or Python's generator."""
    of_numpy = pickle.dumps(np.random.get_state(legacy=False))
    return torch.get_rng_state().numpy().tobytes(), of_numpy, random.getstate()
