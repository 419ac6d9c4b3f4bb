"""Lightning on two ranks, stopped mid-epoch and resumed from its checkpoint:

python with_lightning.py run --stop-after 30
python with_lightning.py run
"""

import argparse
import os

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import torchrecords as tr

RECORDS = 2400


class Model(lightning.LightningModule):
    def __init__(self, path):
        super().__init__()
        self.path, self.linear = path, torch.nn.Linear(4, 1)
        self.times_seen = torch.zeros(RECORDS, dtype=torch.int64)

    def prepare_data(self):
        if not os.path.exists(self.path):
            with tr.TFRecordWriter(self.path) as writer:
                for number, x in enumerate(np.random.default_rng(0).normal(size=(RECORDS, 4))):
                    writer.write({"id": number, "x": x, "y": x.sum()})

    def train_dataloader(self):
        """The loader shards itself, moves on by itself, and is saved in Lightning's checkpoints."""
        dataset = tr.TFRecordDataset(self.path, features="auto")
        return tr.RecordLoader(tr.IterableRecordDataset(dataset, 16, shuffle=True), num_workers=1)

    def training_step(self, batch):
        self.times_seen[batch["id"]] += 1
        return torch.nn.functional.mse_loss(self.linear(batch["x"])[:, 0], batch["y"])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.02)

    def on_train_end(self):
        times = self.all_gather(self.times_seen).sum(0)
        self.print(f"records seen 0, 1, 2 times: {times.bincount(minlength=3).tolist()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--stop-after", type=int, default=-1, metavar="STEPS")
    arguments = parser.parse_args()
    checkpoint = f"{arguments.folder}/latest.ckpt"
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        max_epochs=2,
        max_steps=arguments.stop_after,
        callbacks=[ModelCheckpoint(arguments.folder, "latest", every_n_train_steps=5)],
        logger=False,
        enable_progress_bar=False,
    )
    model = Model(f"{arguments.folder}/train.tfrecord")
    trainer.fit(model, ckpt_path=checkpoint if os.path.exists(checkpoint) else None)
