"""Match pictures to their captions, as CLIP does, from WebDataset shards. Needs the [images] extra.

python image_captions.py ['cc12m/{00000..00099}.tar']

With no argument it writes a few shards of coloured pictures, laid out as img2dataset does.
"""

import argparse
import io
import json
import tarfile
import tempfile
import zlib

import numpy as np
import torch
from PIL import Image

import torchrecords as tr

WORDS, WIDTH, SIDE = 4096, 32, 32
COLOURS = {
    "red": (200, 0, 0),
    "green": (0, 200, 0),
    "blue": (0, 0, 200),
    "yellow": (200, 200, 0),
    "purple": (200, 0, 200),
    "grey": (100, 100, 100),
}
FEATURES = {
    "image": tr.Feature(bytes, key="jpg;png;webp"),
    "caption": tr.Feature(str, key="txt"),
    "width": tr.Feature(torch.int64, key="json/width"),
}


def write_shard(path, shard):
    rng = np.random.default_rng(shard)
    with tarfile.open(path, "w") as tar:
        for number in range(150):
            colour, (height, width) = rng.choice(list(COLOURS)), rng.integers(24, 96, 2).tolist()
            pixels = rng.integers(50, size=(height, width, 3)) + COLOURS[colour]
            jpeg = io.BytesIO()
            Image.fromarray(pixels.astype(np.uint8)).save(jpeg, "JPEG")
            members = {
                "jpg": jpeg.getvalue(),
                "txt": f"a {'wide ' * (width > 2 * height)}{colour} picture".encode(),
                "json": json.dumps({"width": width, "height": height}).encode(),
            }
            for field, data in members.items():
                info = tarfile.TarInfo(f"{shard:05}{number:04}.{field}")
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))


def decode(sample):
    """Words are hashed in place of a tokenizer. 0 is the padding."""
    words = [1 + zlib.crc32(word.encode()) % (WORDS - 1) for word in sample["caption"].split()]
    return {"image": tr.decode_image(sample["image"], size=(SIDE, SIDE)), "words": words}


def train(files):
    pairs = tr.TarDataset(files, FEATURES)
    large = pairs.select(pairs.column("width") >= SIDE)
    print(f"{len(large):,} of {len(pairs):,} pictures are wide enough")
    stream = tr.IterableRecordDataset(large.map(decode, pad={"words": 0}), 32, shuffle=True)
    loader = tr.RecordLoader(stream)

    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, WIDTH, 4, 4), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()]
    see, read = torch.nn.Sequential(*layers), torch.nn.EmbeddingBag(WORDS, WIDTH, padding_idx=0)
    optimizer = torch.optim.Adam([*see.parameters(), *read.parameters()], lr=0.005)
    for epoch in range(3):
        losses = []
        for batch in loader:
            scores = see(batch["image"].permute(0, 3, 1, 2) / 255) @ read(batch["words"]).T
            loss = torch.nn.functional.cross_entropy(scores, torch.arange(len(scores)))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("files", nargs="?", help="shards with a picture, a txt and a json member")
    if files := parser.parse_args().files:
        train(files)
    else:
        with tempfile.TemporaryDirectory() as folder:
            for shard in range(4):
                write_shard(f"{folder}/{shard:05}.tar", shard)
            train(f"{folder}/{{00000..00003}}.tar")
