"""Predict clicks from Parquet files partitioned by day, and write the predictions with their ids.

It trains on the first six days, and scores the seventh.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

import torchrecords as tr

USERS, ITEMS, DAYS, EVENTS_A_DAY = 100, 50, 7, 4000

FEATURES = {
    "event_id": tr.Feature(str),
    "day": tr.Feature(torch.int64),  # From the folder's name.
    "user": tr.Feature(torch.int64),
    "item": tr.Feature(torch.int64),
    "history": tr.Feature(torch.int64, (None,)),
    "price": tr.Feature(torch.float32, default=0.0, key="offer/price"),
    "clicked": tr.Feature(torch.float32),
}


def write_events(folder):
    """As a warehouse exports them: day=1/..., day=2/..., with nulls and a column we do not need."""
    rng, count = np.random.default_rng(0), DAYS * EVENTS_A_DAY
    tastes, kinds = rng.normal(size=(USERS, 2)), rng.normal(size=(ITEMS, 2))
    user, item = rng.integers(USERS, size=count), rng.integers(ITEMS, size=count)
    price, has_no_price = rng.random(count), rng.random(count) < 0.1
    appeal = 2 * (tastes[user] * kinds[item]).sum(axis=1) - price * ~has_no_price
    events = {
        "event_id": [f"event-{number}" for number in range(count)],
        "day": 1 + np.arange(count) // EVENTS_A_DAY,
        "user": user,
        "item": item,
        "history": [rng.integers(ITEMS, size=length) for length in rng.integers(5, size=count)],
        "offer": pa.StructArray.from_arrays([pa.array(price, mask=has_no_price)], ["price"]),
        "browser": rng.choice(["desktop", "phone"], count),
        "clicked": appeal + rng.logistic(size=count) > 0,
    }
    pq.write_to_dataset(pa.table(events), folder, partition_cols=["day"])


class Recommender(torch.nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.users, self.items = torch.nn.Embedding(USERS, width), torch.nn.Embedding(ITEMS, width)
        self.history = torch.nn.EmbeddingBag(ITEMS, width, include_last_offset=True)
        self.price = torch.nn.Linear(1, 1)
        for table in (self.users, self.items, self.history):
            torch.nn.init.normal_(table.weight, std=0.1)

    def forward(self, batch):
        history = self.history(batch["history"].values, batch["history"].offsets)
        match = ((self.users(batch["user"]) + history) * self.items(batch["item"])).sum(dim=1)
        return match + self.price(batch["price"][:, None])[:, 0]


def train(events):
    torch.manual_seed(0)
    model = Recommender()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    loader = tr.RecordLoader(tr.IterableRecordDataset(events, batch_size=256, shuffle=True))
    for epoch in range(3):
        losses = []
        for batch in loader:
            loss = torch.nn.BCEWithLogitsLoss()(model(batch), batch["clicked"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}")
    return model


@torch.no_grad()
def predict(model, events, path):
    """Each event once, in stored order. The id travels in the batch, so nothing needs joining."""
    schema, right = pa.schema({"event_id": pa.string(), "score": pa.float32()}), 0
    with pq.ParquetWriter(path, schema) as writer:
        for batch in tr.RecordLoader(tr.IterableRecordDataset(events, 1024, shuffle=False)):
            scores = model(batch).sigmoid()
            writer.write(pa.table({"event_id": batch["event_id"], "score": scores.numpy()}, schema))
            right += int((scores.round() == batch["clicked"]).sum())
    print(f"wrote {len(events):,} predictions to {path}: accuracy {right / len(events):.3f}")


def main(folder):
    if not (folder / "events").exists():
        write_events(folder / "events")
    events = tr.ParquetDataset(folder / "events", FEATURES)
    day = events.column("day")  # This reads no row.
    model = train(events.select(day < DAYS))
    predict(model, events.select(day == DAYS), folder / "predictions.parquet")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
