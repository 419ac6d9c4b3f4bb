"""A random dataset for each seed, and beside it a model in plain lists of what it must hold."""

import random
from collections import Counter
from itertools import groupby

import numpy as np
from torch.utils.data import Subset

import torchrecords as tr
from tests.combined.corpus import FORMATS, LONGEST, record_of
from tests.support import everything, plain

VIEWS = ["select", "mask", "subset", "split", "split by", "concat", "map", "save"]
SHAPES = ["records", "whole", "split", "long", "few", "pairs", "bucket", "spans"]


def shortened(sample):
    return {**sample, "tokens": sample["tokens"][:4]}


def with_targets(sample):
    return {**sample, "targets": sample["tokens"][:2]}


def with_draw(sample, rng):
    return {**sample, "draw": int(rng.integers(2**40))}


def samples_in(dataset):
    return plain(everything(dataset))


class Case:
    """`make()` opens the dataset afresh. `expected` has what one pass over each source holds."""

    def __init__(self, corpus, seed, folder):
        self.corpus, self.seed, self.folder = corpus, seed, folder
        self.dataset = None
        self.dataset = self.make()

    def make(self):
        rng = self._rng = random.Random(self.seed)
        # The first 64 seeds give each format every shape.
        self.shape = SHAPES[(self.seed + self.seed // len(FORMATS)) % len(SHAPES)]
        self._length = rng.choice([4, 7] if self.shape in ("split", "long") else [LONGEST, 20])
        self._hop, self._pads_spans = rng.choice([1, 2]), rng.random() < 0.5
        first = FORMATS[self.seed % len(FORMATS)]
        self._formats = [first, *rng.sample([other for other in FORMATS if other != first], 7)]
        self._pad, self._saves = rng.choice([None, 0]), 0
        if self.shape == "records" and "sequence" in self._formats[:6]:
            self._pad = 0  # Its lists make no Ragged.
        self._pads = None if self._pad is None else {"tokens": 0}
        sources, self.expected = [], []
        for _ in range(rng.choice([1, 1, 2, 3])):
            dataset, records = self._records()
            sources.append(self._shaped(dataset))
            self.expected.append(self._pieces_expected(records))
        self.sizes, self.weights = list(map(len, sources)), None
        dataset = sources[0] if len(sources) == 1 else self._mixed(sources)
        if self.shape != "bucket" and rng.random() < 0.4:
            dataset = dataset.map(with_draw, seed=1)
        return dataset

    def _mixed(self, sources):
        rng = self._rng
        weights = [rng.randint(1, 3) for _ in sources]
        self.weights = [weight / sum(weights) for weight in weights]
        if rng.random() < 0.5:
            sources, weights = (dict(zip("abc", own, strict=False)) for own in (sources, weights))
        length = rng.choice([None, 12, 25])
        return tr.MixedDataset(sources, weights, length=length, source_key="source")

    def _opened(self):
        rng, format = self._rng, self._formats.pop(0)
        dataset = self.corpus.open(format, rng.random() < 0.4, rng.random() < 0.25, self._pad)
        return dataset, self.corpus.records[format]

    def _records(self):
        dataset, records = self._opened()
        # A split comes first, as it refuses a selection that repeats records.
        for view in sorted(self._rng.sample(VIEWS, self._rng.randint(0, 2)), reverse=True):
            if len(records) > 8:
                dataset, records = self._viewed(view, dataset, records)
        if self.dataset is None:
            assert samples_in(dataset) == records
        return dataset, records

    def _viewed(self, view, dataset, records):
        rng, numbers = self._rng, range(len(records))
        if view == "concat":
            other, more = self._opened()
            return tr.concat([dataset, other]), records + more
        if view == "map":
            return dataset.map(shortened, pad=self._pads), list(map(shortened, records))
        if view == "save":
            return self._saved(dataset, records), records
        if view == "mask":
            mask = dataset.column("group") % 3 != 0
            return dataset.select(mask), [record for record in records if record["group"] % 3]
        if view == "subset":
            chosen = rng.sample(numbers, len(records) - 3)
            return tr.concat([Subset(dataset, chosen)]), [records[number] for number in chosen]
        if view == "select":
            chosen = rng.choice([numbers[2:], numbers[::-1], rng.choices(numbers, k=15)])
            return dataset.select(chosen), [records[number] for number in chosen]
        parts = dataset.split(0.8, 0.2, seed=self.seed, by="group" if view == "split by" else None)
        kept, held_out = map(samples_in, parts)
        assert kept == [record for record in records if record not in held_out]
        assert held_out == [record for record in records if record not in kept]
        if view == "split by":
            assert not {own["group"] for own in kept} & {own["group"] for own in held_out}
        return (parts[0], kept) if len(kept) > len(held_out) else (parts[1], held_out)

    def _saved(self, dataset, records):
        self._saves += 1
        name, each = f"saved{self.seed}.{self._saves}", 8
        saved = dataset.save(self.folder / name, records_per_shard=each, resume=True)
        for shard, first in enumerate(firsts := range(0, len(records), each)):
            self.corpus.note(f"{name}-{shard:05}-of-{len(firsts):05}", records[first:][:each])
        return saved

    def _shaped(self, dataset):
        length = self._length
        return {
            "records": lambda: dataset,
            "whole": lambda: dataset.pack("tokens", length),
            "split": lambda: dataset.pack("tokens", length, split=True),
            "long": lambda: dataset.pack("tokens", length, split="long"),
            "few": lambda: dataset.pack("tokens", length, max_records=2),
            "pairs": lambda: dataset.map(with_targets).pack({"tokens": length, "targets": 5}),
            "bucket": lambda: dataset.bucket("tokens", length),
            "spans": lambda: dataset.spans("tokens", 3, hop=self._hop, pad=self._pads_spans),
        }[self.shape]()

    def _pieces_expected(self, records):
        """What must stay together: a record, a span, a piece of a long record or a lone token."""
        rows = [tuple(record["tokens"]) for record in records]
        if self.shape == "spans":
            return Counter(
                tuple(row[min(at, len(row) - 1)] for at in range(step, step + 3))
                for row in rows
                for step in range(0, len(row) - (0 if self._pads_spans else 2), self._hop)
            )
        size = {"split": 1, "long": self._length}.get(self.shape, LONGEST)
        return Counter(row[at : at + size] for row in rows for at in range(0, len(row), size))

    def pieces(self, sample):
        """The same of one sample, whose layout is checked on the way."""
        tokens = sample["tokens"]
        if self.shape in ("records", "spans"):
            return [tuple(tokens)]
        if self.shape == "bucket":
            rows = [tuple(filter(None, row)) for row in tokens]
            assert np.size(tokens) <= self._length
            assert sample.get("tokens_lengths", list(map(len, rows))) == list(map(len, rows))
            assert sample["group"] == [record_of(row[0]) // 3 for row in rows]
            return rows
        if self.shape == "pairs":
            rows = _segments(sample, "tokens", "tokens_")
            assert _segments(sample, "targets", "targets_") == [row[:2] for row in rows]
        else:
            rows = _segments(sample, "tokens", "")
        assert len(tokens) == self._length
        assert self.shape != "few" or len(rows) <= 2
        return [(token,) for row in rows for token in row] if self.shape == "split" else rows


def _segments(pack, key, prefix):
    columns = pack[f"{prefix}segment_ids"], pack[f"{prefix}positions"], pack[key]
    rows = []
    for segment, places in groupby(zip(*columns, strict=True), lambda place: place[0]):
        _, positions, tokens = zip(*places, strict=True)
        if segment:
            assert (segment, positions) == (len(rows) + 1, tuple(range(len(tokens))))
            assert tokens == tuple(range(tokens[0], tokens[0] + len(tokens)))
            rows.append(tokens)
        else:
            assert not any(tokens)
    return rows
