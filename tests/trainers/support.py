"""What the tests of trainers share, in this process and on two ranks."""

import torch

from tests.support import ids


def _add_draw(sample, rng):
    return {**sample, "id": sample["id"] * 10**6 + int(rng.integers(10**6))}


def with_draw(dataset):
    """A seeded map that puts a random number in the last six digits of each id."""
    return dataset.map(_add_draw, seed=0)


def drawn(dataset, epoch):
    """The ids of `with_draw` in one epoch, read with no loader."""
    (mapped := with_draw(dataset)).set_epoch(epoch)
    return ids([mapped.read_batch(range(len(dataset)))])


class Recorder(torch.nn.Module):
    """A model that notes each batch's ids, and gives them back as its predictions."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

    def forward(self, id):
        self.seen.append(id.tolist())
        return {"loss": self.weight * 0, "logits": id}


def flat(batches):
    return [number for batch in batches for number in batch]


def hugging_face_arguments(folder, **options):
    from transformers import TrainingArguments

    options = {
        "num_train_epochs": 3,
        "per_device_train_batch_size": 4,
        "per_device_eval_batch_size": 4,
        "save_strategy": "steps" if "save_steps" in options else "no",
        "dataloader_pin_memory": False,
        "optim": "sgd",
        **options,
    }
    return TrainingArguments(str(folder), use_cpu=True, report_to=[], disable_tqdm=True, **options)
