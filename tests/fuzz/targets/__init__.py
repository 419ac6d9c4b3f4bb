"""What must hold for any input. The fuzzer and the seeded tests call the same functions.

Each module here is one target, with `check(data)` and `seeds()`, which lists inputs to start from.
"""

import pkgutil
from importlib import import_module

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def target(name):
    return import_module(f"{__name__}.{name}")
