"""The public API, a line for each name. `python -m tests.golden.api` records this version's."""

import inspect
from functools import cache

from torch.utils.data import DataLoader

import torchrecords as tr
from tests.support import GOLDEN

# What a RecordLoader has because it is a DataLoader, or only for Accelerate to find.
_OF_OTHERS = {
    f"RecordLoader.{name}"
    for name in [*inspect.signature(DataLoader).parameters, "use_stateful_dataloader"]
}


@cache
def members():
    found = {}
    for name in tr.__all__:
        value = getattr(tr, name)
        found[name] = value.__init__ if inspect.isclass(value) else value
        for base in reversed(getattr(value, "__mro__", ())):
            if base.__module__.startswith("torchrecords"):
                own = vars(base).items()
                found |= {f"{name}.{key}": member for key, member in own if key[0] != "_"}
    return {name: member for name, member in found.items() if name not in _OF_OTHERS}


def parameters_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]


def line_for(name):
    """The constructors of the two classes that only the package makes are no part of the API."""
    member = members()[name]
    if not callable(member) or name in ("RecordDataset", "TFDSDataset"):
        return name
    return f"{name}{inspect.Signature(parameters_of(member))}"


def released():
    return {line for path in GOLDEN.glob("api-*.txt") for line in path.read_text().splitlines()}


if __name__ == "__main__":
    lines = [f"{line_for(name)}\n" for name in sorted(members())]
    (GOLDEN / f"api-{tr.__version__}.txt").write_text("".join(lines))
