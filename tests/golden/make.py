"""How a release's golden files are made: `python -m tests.golden.make FOLDER`. Never remake one."""

import json
import sys
import warnings
from itertools import islice
from pathlib import Path

import torchrecords as tr
from tests.support import example, flip, ids, open_numbered, write

folder = Path(sys.argv[1])
folder.mkdir()
write(folder / "records", [example(id=n) for n in range(200)])
write(
    folder / "records.gz",
    [example(id=n, text=b"%d bottles " % n * 3000) for n in range(200)],
    "GZIP",
)
flip(write(folder / "damaged", [example(id=n) for n in range(5)]), 75)
with tr.TFRecordWriter(folder / "written.zz", compression_type="ZLIB") as writer:
    for n in range(20):
        writer.write({"id": n, "zeros": bytes(40_000)})
tr.build_index([folder / "records", folder / "records.gz"])
tr.build_index(folder / "records.gz", fixed_length=True)
with warnings.catch_warnings(action="ignore"):
    tr.build_index(folder / "damaged", on_corrupt="skip")

states = {}
for shuffle in ("global", "window"):
    state, consumed = None, []
    for batch_size in (7, 5):  # Two deals.
        options = {"shuffle": shuffle, "seed": 3, "window_bytes": 4096}
        stream = tr.IterableRecordDataset(open_numbered(folder / "records"), batch_size, **options)
        loader = tr.RecordLoader(stream, num_workers=2)
        loader.load_state_dict(state) if state else loader.set_epoch(2)
        batches = iter(loader)
        consumed += ids(islice(batches, 5))
        state = loader.state_dict()
    states[shuffle] = {"state": state, "consumed": consumed, "rest": ids(batches)}
reader = tr.TFRecordReader(folder / "records")
reader.read_up_to(42)
states["reader"] = reader.serialize_state().decode()
(folder / "states.json").write_text(json.dumps(states))
