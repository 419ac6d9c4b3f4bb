"""Classify JPEG images, decoding them in DataLoader workers. Needs the [images] extra."""

import io
import tempfile

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader

import torchrecords as tr


def write_data(path):
    """Noisy pictures of any size that are mostly red, green or blue."""
    rng = np.random.default_rng(0)
    with tr.TFRecordWriter(path) as writer:
        for label in rng.integers(3, size=600):
            pixels = rng.integers(160, size=(*rng.integers(32, 64, 2), 3), dtype=np.uint8)
            pixels[..., label] += 90
            jpeg = io.BytesIO()
            Image.fromarray(pixels).save(jpeg, "JPEG")
            writer.write({"image/encoded": jpeg.getvalue(), "image/class/label": label})


def decode(sample):
    picture = Image.open(io.BytesIO(sample["image"])).convert("RGB").resize((32, 32))
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255, sample["label"]


def train(path):
    features = {
        "image": tr.Feature(bytes, key="image/encoded"),
        "label": tr.Feature(torch.int64, key="image/class/label"),
    }
    dataset = tr.TFRecordDataset(path, features, transform=decode)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 3, 3), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(3):
        for images, labels in DataLoader(dataset, batch_size=50, shuffle=True, num_workers=2):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_data(f"{folder}/images.tfrecord")
        train(f"{folder}/images.tfrecord")
