"""The commands' arguments."""

import argparse
import json
import re
from collections.abc import Sequence
from typing import Any

from .. import __version__


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
        raise argparse.ArgumentTypeError(f"expected a number of seconds, got {text!r}")
    return float(text)


def _header_bytes(text: str) -> int | str:
    return text if text == "npy" else _count(text)


def _numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers such as 0,7,-1, got {text!r}") from None


def _json_object(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):  # argparse would echo the text, credentials and all.
        raise argparse.ArgumentTypeError("expected a JSON object") from None


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="torchrecords",
        description="Index, inspect and check files of records, in any format that we read.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(index_dir=None, on_corrupt="raise", workers=None, column=[], lengths=[])
    commands = parser.add_subparsers(dest="command", required=True)
    index, info, head, verify, bench = (
        _command(commands.add_parser(name, help=summary, description=summary))
        for name, summary in {
            "index": "build indexes beside the data; under torchrun each rank takes a share",
            "info": "show counts, sizes and features, with a features= dict to paste",
            "head": "show the first records, or chosen ones",
            "verify": "check every record and list the damage; exits 1 if there is any",
            "bench": "stream for a few seconds, and show the rate and where the time goes",
        }.items()
    )
    for command in (index, info, head, bench):
        command.add_argument("--index-dir", metavar="DIR", help="keep indexes in this folder")
        command.add_argument(
            "--on-corrupt", choices=["raise", "skip"], default="raise", help="for damaged records"
        )
    for command in (info, head, verify, bench):
        command.add_argument("--json", action="store_true", help="print one JSON object")
    for command in (index, verify):
        command.add_argument("--workers", type=_count, metavar="N", help="files at a time")
    index.add_argument("--force", action="store_true", help="scan even if there is an index")
    index.add_argument(
        "--manifest",
        metavar="PATH",
        help="also write one file that lists them all, to use as FILES",
    )
    for name, what in {"--column": "values", "--lengths": "lengths"}.items():
        summary = f"also save the {what} of this feature, for dataset.column; may be repeated"
        index.add_argument(name, action="append", default=[], metavar="KEY", help=summary)
    index.add_argument(
        "--export-text",
        action="store_true",
        help="also write FILE.idx, the `offset length` index of DALI and tfrecord",
    )
    index.add_argument(
        "--import-text",
        metavar="PATH",
        help="check and use such a text index, or a folder with one for each file",
    )
    info.add_argument(
        "--max-records",
        type=_count,
        metavar="N",
        help="records to look at for features (default: all, or a sample of large data)",
    )
    choice = head.add_mutually_exclusive_group()
    choice.add_argument("-n", "--count", type=_count, default=3, metavar="N", help="records (3)")
    choice.add_argument("--records", type=_numbers, metavar="I,J", help="these record numbers")
    head.add_argument("--save-images", metavar="DIR", help="save encoded images in this folder")
    _add_bench_options(bench)
    arguments = parser.parse_args(argv)
    layout = arguments.header_bytes or arguments.footer_bytes or arguments.hop_bytes
    if arguments.record_bytes is None and (layout or arguments.drop_remainder):
        parser.error("the options for fixed-length files need --record-bytes")
    if arguments.record_bytes is not None and arguments.on_corrupt == "skip":
        parser.error("--on-corrupt skip does not apply: fixed-length records have no CRCs")
    if arguments.record_bytes is not None and (arguments.column or arguments.lengths):
        parser.error("--column and --lengths do not apply: fixed-length records have no features")
    return arguments


def _add_bench_options(bench: argparse.ArgumentParser) -> None:
    bench.add_argument("--seconds", type=_seconds, default=3, metavar="S", help="how long (3)")
    bench.add_argument("--batch-size", type=_count, default=256, metavar="N", help="records (256)")
    bench.add_argument("--num-workers", type=_count, default=0, metavar="N", help="processes (0)")
    bench.add_argument("--no-shuffle", dest="shuffle", action="store_false", help="read in order")
    bench.add_argument("--raw", action="store_true", help="pass no features= to the dataset")
    bench.add_argument("--cache-dir", metavar="DIR", help="cache remote and compressed files here")


def _command(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    command.add_argument(
        "files", nargs="+", metavar="FILES", help="paths, globs, folders or URLs; or a manifest"
    )
    command.add_argument(
        "--compression-type",
        default="auto",
        metavar="TYPE",
        help="auto, none, or a codec such as gzip",
    )
    command.add_argument("--storage-options", type=_json_object, metavar="JSON", help="for fsspec")
    fixed = command.add_argument_group("fixed-length files")
    fixed.add_argument("--record-bytes", type=_count, metavar="N")
    fixed.add_argument("--header-bytes", type=_header_bytes, metavar="N|npy")
    for name in ("--footer-bytes", "--hop-bytes"):
        fixed.add_argument(name, type=_count, default=0, metavar="N")
    fixed.add_argument("--drop-remainder", action="store_true", help="ignore a partial last record")
    return command
