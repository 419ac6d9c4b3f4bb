"""Segment shapes, with a mask and boxes that follow each random crop. Needs the [images] extra.

python segmentation.py
"""

import io
import tempfile

import numpy as np
import torch
from PIL import Image, ImageDraw

import torchrecords as tr

SIDE, EPOCHS = 48, 4
COLOURS = {1: (220, 40, 40), 2: (40, 220, 40), 3: (40, 40, 220)}  # Class 0 is the background.
FEATURES = {
    "image": tr.Feature(bytes),
    "mask": tr.Feature(bytes),
    "shape": tr.Feature(torch.int64, shape=(2,)),  # The stored height and width.
    "boxes": tr.Feature(torch.float32, shape=(None, 4)),  # Left, top, right, bottom, in pixels.
    "classes": tr.Feature(torch.int64, shape=(None,)),
}


def encoded(image, format):
    file = io.BytesIO()
    image.save(file, format)
    return file.getvalue()


def write_data(path):
    """Pictures of any size, with up to three coloured rectangles side by side."""
    rng = np.random.default_rng(0)
    with tr.TFRecordWriter(path) as writer:
        for _ in range(256):
            height, width = rng.integers(96, 160, 2).tolist()
            image = Image.fromarray(rng.integers(90, 160, (height, width, 3), dtype=np.uint8))
            mask, boxes = Image.new("L", image.size), []
            classes = rng.permutation(list(COLOURS))[: rng.integers(1, 4)].tolist()
            for place, label in enumerate(classes):
                left, top = place * width // 3, int(rng.integers(height // 2))
                right, bottom = left + width // 4, top + height // 3
                ImageDraw.Draw(image).rectangle((left, top, right - 1, bottom - 1), COLOURS[label])
                ImageDraw.Draw(mask).rectangle((left, top, right - 1, bottom - 1), label)
                boxes.append((left, top, right, bottom))
            writer.write(
                {
                    "image": encoded(image, "JPEG"),
                    "mask": encoded(mask, "PNG"),
                    "shape": [height, width],
                    "boxes": np.float32(boxes),
                    "classes": classes,
                }
            )


def crop_and_flip(sample, rng):
    """The crop and the flip are drawn once, and applied to the picture, the mask and the boxes."""
    height, width = sample["shape"].tolist()
    rows, columns = rng.integers(height // 2, height + 1), rng.integers(width // 2, width + 1)
    top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)

    view = {"crop": (top, left, rows, columns), "size": (SIDE, SIDE)}
    image = tr.decode_image(sample["image"], **view)
    mask = tr.decode_image(sample["mask"], **view, mask=True, dtype=torch.int64)[..., 0]
    corner, extent = torch.tensor([left, top] * 2), torch.tensor([columns, rows] * 2)
    boxes = ((sample["boxes"] - corner) / extent).clamp(0, 1) * SIDE

    if rng.random() < 0.5:
        image, mask = image.flip(1), mask.flip(1)
        boxes[:, [0, 2]] = SIDE - boxes[:, [2, 0]]
    is_visible = (boxes[:, 2:] - boxes[:, :2] >= 1).all(dim=1)
    targets = {"boxes": boxes[is_visible], "classes": sample["classes"][is_visible]}
    return image, mask, targets


def collate(samples):
    """Pictures have different numbers of boxes, so those stay a list, as detectors take them."""
    images, masks, targets = zip(*samples, strict=True)
    return torch.stack(images), torch.stack(masks), list(targets)


def train(path):
    dataset = tr.TFRecordDataset(path, FEATURES).map(crop_and_flip, seed=0)
    loader = tr.RecordLoader(
        tr.IterableRecordDataset(dataset, 16, shuffle=True, collate_fn=collate)
    )
    torch.manual_seed(0)
    model = torch.nn.Conv2d(3, 1 + len(COLOURS), 3, padding=1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for epoch in range(EPOCHS):
        boxes = 0
        for images, masks, targets in loader:
            scores = model(images.permute(0, 3, 1, 2) / 128 - 1)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(scores, masks).backward()
            optimizer.step()
            boxes += sum(len(target["boxes"]) for target in targets)
        accuracy = (scores.argmax(1) == masks).float().mean()
        print(f"epoch {epoch}: {boxes} boxes, pixel accuracy {accuracy:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_data(f"{folder}/shapes.tfrecord")
        train(f"{folder}/shapes.tfrecord")
