"""Classify JPEGs with random crops, on any number of ranks. Needs the [images] extra.

torchrun --standalone --nproc-per-node 2 jpeg_classification.py run

Kill it and start it again: it goes on from its checkpoint, with the crops it would have had.
"""

import argparse
import io
import os
import tempfile

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image

import torchrecords as tr

EPOCHS, STEPS_BETWEEN_CHECKPOINTS = 3, 5
FEATURES = {
    "image": tr.Feature(bytes, key="image/encoded"),
    "label": tr.Feature(torch.int64, key="image/class/label"),
}


def write_data(path):
    """Noisy pictures of any size that are mostly red, green or blue."""
    rng = np.random.default_rng(0)
    with tr.TFRecordWriter(path) as writer:
        for label in rng.integers(3, size=600):
            pixels = rng.integers(160, size=(*rng.integers(48, 96, 2), 3), dtype=np.uint8)
            pixels[..., label] += 90
            jpeg = io.BytesIO()
            Image.fromarray(pixels).save(jpeg, "JPEG")
            writer.write({"image/encoded": jpeg.getvalue(), "image/class/label": label})


def crop_and_flip(sample, rng):
    """`rng` depends only on the seed, the epoch and the sample."""

    def random_box(height, width):
        rows, columns = rng.integers(height // 2, height + 1), rng.integers(width // 2, width + 1)
        return rng.integers(height - rows + 1), rng.integers(width - columns + 1), rows, columns

    image = tr.decode_image(sample["image"], crop=random_box, size=(32, 32))
    return image.flip(1) if rng.random() < 0.5 else image, sample["label"]


def make_model():
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1)]
    model = torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(8, 3))
    return torch.nn.parallel.DistributedDataParallel(model)


def save(parts, path):
    if dist.get_rank() == 0:  # Every rank's loader has the same state.
        torch.save({name: part.state_dict() for name, part in parts.items()}, f"{path}.new")
        os.replace(f"{path}.new", path)


def train(folder):
    data, checkpoint = f"{folder}/images.tfrecord", f"{folder}/checkpoint"
    if dist.get_rank() == 0 and not os.path.exists(data):
        write_data(data)
    dist.barrier()

    dataset = tr.TFRecordDataset(data, FEATURES).map(crop_and_flip, seed=0)
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, 25, shuffle=True))
    model = make_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if os.path.exists(checkpoint):
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)

    for epoch in range(loader.epoch, EPOCHS):
        for step, (images, labels) in enumerate(loader, 1):
            inputs = images.permute(0, 3, 1, 2) / 255  # On a GPU, move the bytes there first.
            loss = torch.nn.functional.cross_entropy(model(inputs), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % STEPS_BETWEEN_CHECKPOINTS == 0:
                save(parts, checkpoint)
        save(parts, checkpoint)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: {step} steps, loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", nargs="?", help="for the data and the checkpoint")
    folder = parser.parse_args().folder
    if "RANK" not in os.environ:  # Without torchrun: one rank.
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    elif folder:
        dist.init_process_group("gloo")
    else:
        parser.error("the ranks need a folder to share")
    with tempfile.TemporaryDirectory() as scratch:
        train(folder or scratch)
    dist.barrier()  # Or torch 2.4 can hang on freeing the last collective.
    dist.destroy_process_group()
