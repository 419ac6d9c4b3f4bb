"""`torchrecords bench`. It is the one command that imports torch."""

import inspect
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from .._datasets.base import RecordDataset, view_of
from .._errors import FeatureError
from .._loading.iterable import IterableRecordDataset
from .._loading.loader import RecordLoader
from .._tfds.load import load_tfds
from . import tfds
from .common import counted, files_and_opener, say, say_json


def run(arguments: Namespace) -> None:
    dataset = _open(arguments)
    if not len(dataset):
        raise ValueError("The files hold no records.")
    stream = IterableRecordDataset(dataset, arguments.batch_size, shuffle=arguments.shuffle)
    workers = arguments.num_workers
    loader = RecordLoader(stream, num_workers=workers, persistent_workers=workers > 0)
    first_batch, records, seconds = _time(loader, len(dataset), arguments)
    rate = records / seconds
    byte_rate = rate * view_of(dataset).cost().sample_bytes
    stats = loader.stats()
    if arguments.json:
        rates = {"records_per_second": rate, "bytes_per_second": byte_rate}
        times = {"seconds": seconds, "first_batch_seconds": first_batch, "waited": stats.waited}
        stages = {"stages": stats.stages, "advice": stats.advice}
        say_json({"records": records, **rates, **times, **stages})
        return
    say(repr(dataset))
    say(
        f"{rate:,.0f} records/s and {byte_rate / 1e6:,.1f} MB/s: {counted(records, 'record')} in "
        f"{seconds:.1f} s, after {first_batch:.2f} s for the first batch"
    )
    say()
    for line in str(stats).split("\n"):
        say(line)


def _time(loader: RecordLoader, length: int, arguments: Namespace) -> tuple[float, int, float]:
    """The seconds to the first batch; then the records and seconds from there on."""
    began, started, records = time.perf_counter(), None, 0
    while True:
        for step, _ in enumerate(loader):
            now = time.perf_counter()
            if started is None:
                started = now
                continue
            records += min(arguments.batch_size, length - step * arguments.batch_size)
            if now - started >= arguments.seconds:
                return started - began, records, now - started


def _open(arguments: Namespace) -> RecordDataset:
    """Through the public class, as a program would, and with its features unless `--raw`."""
    if folder := tfds.find(arguments):
        if not arguments.raw:
            options = _options_for(load_tfds, arguments)
            return load_tfds(folder.place.address, tfds.first_split(folder), **options)
        arguments.files = tfds.first_shards(folder)
    with warnings.catch_warnings():  # The dataset lists the files again, and warns then.
        warnings.simplefilter("ignore")
        _, opener = files_and_opener(arguments)
    package = import_module("torchrecords")
    kind: Callable[..., RecordDataset] = getattr(package, opener.container.dataset)
    options = _options_for(kind, arguments)
    if "compression_type" in options:
        options["compression_type"] = opener.compression
    if not arguments.raw and "features" in inspect.signature(kind).parameters:
        with suppress(FeatureError):  # The records have none, so they stay as they are.
            return kind(arguments.files, "auto", **options)
    return kind(arguments.files, **options)


def _options_for(opening: Any, arguments: Namespace) -> dict[str, Any]:
    """The command's options have the names of the arguments that they stand for."""
    names = inspect.signature(opening).parameters.keys() & vars(arguments).keys()
    return {name: getattr(arguments, name) for name in names - {"files"}}
