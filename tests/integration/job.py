"""A DDP job for torchrun: `job.py FILES FOLDER SHUFFLE METHOD [STEP AT WHICH RANK 1 IS KILLED]`."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import torchrecords as tr

if __name__ == "__main__":
    files, folder, shuffle, method, *fatal = sys.argv[1:]
    checkpoint = Path(folder, "checkpoint")
    # The stream comes before the process group, and its workers cannot ask the environment.
    dataset = tr.TFRecordDataset(files, {"id": tr.Feature(torch.int64)})
    stream = tr.IterableRecordDataset(dataset, 4, shuffle=shuffle, window_bytes=2000)
    dist.init_process_group("gloo")
    del os.environ["RANK"], os.environ["WORLD_SIZE"]
    loader = tr.RecordLoader(stream, num_workers=1, multiprocessing_context=method)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    saved = {"epochs": [[], []]}
    if checkpoint.exists():
        saved = json.loads(checkpoint.read_text())
        loader.load_state_dict(saved["state"])
    for epoch in range(loader.epoch, 2):
        for step, batch in enumerate(loader):
            model(batch["id"][:, None].float()).sum().backward()  # Hangs if steps are unequal.
            numbers = batch["id"].tolist()
            if loader.epoch > epoch:  # The last step.
                numbers = numbers[: len(numbers) - stream.num_padded]
            everyone = [None] * dist.get_world_size()
            dist.all_gather_object(everyone, (numbers, loader.state_dict()))
            assert all(state == everyone[0][1] for _, state in everyone)
            saved["epochs"][epoch] += [number for numbers, _ in everyone for number in numbers]
            if dist.get_rank() == 0:
                checkpoint.write_text(json.dumps({**saved, "state": loader.state_dict()}))
            dist.barrier()
            if fatal == [str(step)] and dist.get_rank() == 1:
                os.kill(os.getpid(), 9)
    dist.destroy_process_group()
