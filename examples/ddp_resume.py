"""DDP that resumes mid-epoch, with any number of ranks:

torchrun --standalone --nproc-per-node 2 ddp_resume.py run --stop-after 30
torchrun --standalone --nproc-per-node 3 ddp_resume.py run
"""

import argparse
import os

import numpy as np
import torch
import torch.distributed as dist

import torchrecords as tr

EPOCHS = 2


def write_data(path):
    with tr.TFRecordWriter(path) as writer:
        for x in np.random.default_rng(0).normal(size=(2400, 4)):
            writer.write({"x": x, "y": x.sum()})


def train(folder, stop_after):
    features = {"x": tr.Feature(torch.float32, (4,)), "y": tr.Feature(torch.float32, (1,))}
    dataset = tr.TFRecordDataset(f"{folder}/train.tfrecord", features)
    loader = tr.RecordLoader(tr.IterableRecordDataset(dataset, 16, shuffle=True), num_workers=1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    parts, checkpoint = {"model": model, "optimizer": optimizer, "loader": loader}, f"{folder}/last"
    if os.path.exists(checkpoint):
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)

    step, seen = 0, torch.tensor(0)
    while loader.epoch < EPOCHS and step != stop_after:
        for batch in loader:
            loss = torch.nn.functional.mse_loss(model(batch["x"]), batch["y"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step, seen = step + 1, seen + len(batch["x"])
            if step % 10 == 0 and dist.get_rank() == 0:  # Every rank's loader has the same state.
                torch.save(
                    {name: part.state_dict() for name, part in parts.items()}, f"{folder}/new"
                )
                os.replace(f"{folder}/new", checkpoint)
            if step == stop_after:
                break
    dist.all_reduce(seen)
    if dist.get_rank() == 0:
        print(f"trained on {seen} records")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--stop-after", type=int, metavar="STEPS")
    arguments = parser.parse_args()
    dist.init_process_group("gloo")
    if dist.get_rank() == 0 and not os.path.exists(f"{arguments.folder}/train.tfrecord"):
        write_data(f"{arguments.folder}/train.tfrecord")
    dist.barrier()
    train(arguments.folder, arguments.stop_after)
    dist.barrier()  # Or torch 2.4 can hang on freeing the last collective.
    dist.destroy_process_group()
