"""Train on pictures in a folder for each class: `class_folders.py FOLDER`, or on made-up ones."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import torchrecords as tr

SIZE = 16


def write_data(folder):
    rng = np.random.default_rng(0)
    for name in ("ant", "bee", "cat"):
        Path(folder, name).mkdir()
        colour = rng.integers(128, size=3)
        for number in range(100):
            pixels = colour + rng.integers(128, size=(24, 32, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, name, f"{number}.png"))
    return folder


def labelled(labels, sample):
    image = tr.decode_image(sample["data"], channels=3, size=(SIZE, SIZE))
    return {"image": image, "label": labels[Path(sample["path"]).parent.name]}


def train(folder):
    files = tr.WholeFileDataset(folder, paths=True)
    classes = sorted({Path(path).parent.name for path in files.column("path")})  # Reads no file.
    dataset = files.map(partial(labelled, {name: label for label, name in enumerate(classes)}))
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, batch_size=30, shuffle=True))
    model = torch.nn.Linear(3 * SIZE * SIZE, len(classes))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    print(f"{len(files)} pictures of {', '.join(classes)}")
    for epoch in range(3):
        for batch in loader:
            logits = model(batch["image"].flatten(1) / 255 - 0.5)
            loss = torch.nn.functional.cross_entropy(logits, batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        train(sys.argv[1] if sys.argv[1:] else write_data(folder))
