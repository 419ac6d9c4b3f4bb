"""Behaviour cloning from a mixture of two RLDS folders, on any number of ranks, with a resume:

torchrun --standalone --nproc-per-node 2 behaviour_cloning.py run --stop-after 30
torchrun --standalone --nproc-per-node 2 behaviour_cloning.py run

The policy sees the last 2 observations and predicts the next 4 actions. It needs the images extra.
"""

import argparse
import io
import json
import os
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image
from torch import nn

import torchrecords as tr

HISTORY, CHUNK, SIDE = 2, 4, 8
EPOCHS, DRAWS, BATCH = 3, 1280, 32
ROBOTS = {"in_metres": 1, "in_millimetres": 1000}  # The unit of each one's actions.


def write_robot(folder, unit):
    """Stands in for a real data set: a gripper waits, and then moves at a steady speed."""
    rng, count = np.random.default_rng(unit), 40
    with tr.TFRecordWriter(folder / "robot-train.tfrecord-00000-of-00001") as writer:
        for number in range(count):
            moves = np.tile(rng.normal(size=2), (rng.integers(10, 30), 1))
            moves[:3] = 0
            places = moves.cumsum(0) / 10
            steps = {
                "action": moves * unit,
                "observation/state": places,
                "observation/image": list(map(photograph, places)),
                "language_instruction": ["keep going" if number % 10 else ""] * len(moves),
            }
            writer.write({f"steps/{key}": value for key, value in steps.items()})

    def feature(kind, **content):
        return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}

    pair = feature("Tensor", shape=[2], dtype="float32")
    seen = feature("FeaturesDict", state=pair, image=feature("Image", shape=[SIDE, SIDE, 3]))
    text = feature("Text")
    step = feature("FeaturesDict", action=pair, observation=seen, language_instruction=text)
    root = feature("FeaturesDict", steps=feature("Dataset", feature=step, length=None))
    info = {"name": "robot", "splits": [{"name": "train", "shardLengths": [count]}]}
    (folder / "features.json").write_text(json.dumps(root))
    (folder / "dataset_info.json").write_text(json.dumps(info))


def photograph(place):
    image, file = Image.new("RGB", (SIDE, SIDE)), io.BytesIO()
    image.putpixel([int(axis % SIDE) for axis in place], (255, 255, 255))
    image.save(file, "PNG")
    return file.getvalue()


def open_robot(folder):
    """The steps worth learning from, and their actions' mean and deviation."""
    episodes = tr.load_tfds(folder, "train", decode_images=True)
    offsets = {"observation": range(1 - HISTORY, 1), "action": range(CHUNK)}
    steps = episodes.spans("steps", offsets, pad=True)
    moving = steps.column("steps/action").any(axis=1)
    instructed = steps.column("steps/language_instruction", lengths=True) > 0
    steps = steps.select(moving & instructed)
    actions = torch.tensor(steps.column("steps/action"))
    return steps, actions.mean(0), actions.std(0)


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.eye, self.sense = nn.Linear(SIDE * SIDE * 3, 32), nn.Linear(2, 32)
        self.head = nn.Sequential(nn.Linear(HISTORY * 32, 64), nn.ReLU(), nn.Linear(64, CHUNK * 2))

    def forward(self, observation, is_pad):
        seen = self.eye(observation["image"].flatten(2) / 255) + self.sense(observation["state"])
        seen = seen.masked_fill(is_pad[..., None], 0)  # What came before the episode began.
        return self.head(seen.flatten(1)).view(-1, CHUNK, 2)


def train(folder, stop_after):
    robots, means, deviations = zip(*(open_robot(folder / name) for name in ROBOTS), strict=True)
    means, deviations = torch.stack(means), torch.stack(deviations)
    mixture = tr.MixedDataset(robots, [3, 1], length=DRAWS, source_key="robot")
    loader = tr.RecordLoader(tr.IterableRecordDataset(mixture, BATCH, shuffle=True))

    torch.manual_seed(0)
    policy = nn.parallel.DistributedDataParallel(Policy())
    optimizer = torch.optim.Adam(policy.parameters(), lr=0.01)
    parts = {"policy": policy, "optimizer": optimizer, "loader": loader}
    if (folder / "last").exists():
        for name, state in torch.load(folder / "last").items():
            parts[name].load_state_dict(state)

    step, losses, drawn = 0, [], torch.zeros(len(ROBOTS), dtype=torch.int64)
    while loader.epoch < EPOCHS and step != stop_after:
        for batch in loader:
            robot, is_pad = batch["robot"], batch["is_pad"]
            target = (batch["steps"]["action"] - means[robot, None]) / deviations[robot, None]
            predicted = policy(batch["steps"]["observation"], is_pad["observation"])
            loss = (predicted - target)[~is_pad["action"]].square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step, drawn = step + 1, drawn + robot.bincount(minlength=len(ROBOTS))
            losses.append(loss.item())
            if step % 10 == 0 and dist.get_rank() == 0:  # Every rank's loader has the same state.
                print(f"loss {np.mean(losses[-10:]):.3f}")
                torch.save(
                    {name: part.state_dict() for name, part in parts.items()}, folder / "new"
                )
                os.replace(folder / "new", folder / "last")
            if step == stop_after:
                break
    dist.all_reduce(drawn)
    if dist.get_rank() == 0:
        print(f"spans from each robot: {drawn.tolist()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--stop-after", type=int, metavar="STEPS")
    arguments = parser.parse_args()
    dist.init_process_group("gloo")
    for name, unit in ROBOTS.items():
        if dist.get_rank() == 0 and not (arguments.folder / name / "dataset_info.json").exists():
            write_robot(arguments.folder / name, unit)
    dist.barrier()
    train(arguments.folder, arguments.stop_after)
    dist.barrier()  # Or torch 2.4 can hang on freeing the last collective.
    dist.destroy_process_group()
