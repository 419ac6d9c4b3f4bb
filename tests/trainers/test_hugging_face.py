"""Both of Hugging Face's Trainers in one process, beyond their rows in `test_table.py`."""

import itertools
import json
import os

import pytest
import torch
from torch.utils.data import Subset

import torchrecords as tr
from tests.support import example, numbered, require, write
from tests.trainers.support import Recorder, drawn, flat, hugging_face_arguments, with_draw

RECORDS = 40
LENGTHS = [5, 3, 7, 2, 9, 4]

pytestmark = pytest.mark.slow


@pytest.fixture
def transformers(monkeypatch):
    require("accelerate", "transformers")
    # It sets more.
    monkeypatch.setattr(os, "environ", {**os.environ, "HF_HUB_OFFLINE": "1", "USE_TF": "0"})
    import transformers

    return transformers


@pytest.fixture
def ours(transformers):
    from torchrecords.huggingface import Trainer

    return Trainer


@pytest.fixture(params=["stock", "ours"])
def either(request, transformers, ours):
    return ours if request.param == "ours" else transformers.Trainer


@pytest.fixture
def dataset(tmp_path):
    return numbered(tmp_path / "data", RECORDS)


@pytest.fixture
def train(tmp_path):
    def run(kind, data, resume_at=None, **options):
        arguments = hugging_face_arguments(tmp_path / "run", **options)
        trainer = kind(Recorder(), arguments, train_dataset=data)
        trainer.train(resume_at and f"{tmp_path}/run/checkpoint-{resume_at}")
        return trainer

    return run


def seen_by(trainer):
    return flat(trainer.model.seen)


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_second_run_over_the_same_data_starts_at_its_own_epoch(either, train, dataset, is_stream):
    data = tr.IterableRecordDataset(with_draw(dataset)) if is_stream else with_draw(dataset)
    unbroken = seen_by(train(either, data, save_steps=10, num_train_epochs=2))
    assert sorted(unbroken[RECORDS:]) == drawn(dataset, 1)
    assert seen_by(train(either, data, resume_at=10, num_train_epochs=2)) == unbroken[RECORDS:]


@pytest.mark.parametrize(
    ("before", "step", "after", "steps"),
    [
        ((4, 1), 3, (8, 1), 3 + 4 + 5),
        ((8, 1), 4, (4, 1), 4 + 2 + 10),
        ((2, 1), 1, (32, 1), 1 + 2 + 2),
        ((4, 3), 2, (4, 3), 8),
        ((4, 1), 4, (4, 3), 4 + 2 + 4),
        ((4, 1), 9, (3, 4), 9 + 1 + 4),
        ((4, 1), 10, (7, 2), 10 + 3),
    ],
)
def test_ours_finishes_the_epoch_with_another_batch_size_or_accumulation(
    ours, train, dataset, before, step, after, steps
):
    def run(batch, accumulated, **options):
        options |= {"per_device_train_batch_size": batch, "num_train_epochs": 2}
        stream = tr.IterableRecordDataset(with_draw(dataset))
        return train(ours, stream, gradient_accumulation_steps=accumulated, **options)

    first, second = run(*before, save_steps=step, max_steps=step), run(*after, resume_at=step)
    assert seen_by(first) + seen_by(second) == drawn(dataset, 0) + drawn(dataset, 1)
    assert second.state.global_step == second.state.max_steps == steps
    assert second.model.weight.grad is None  # No batch was left out of an update.


def test_ours_resumes_twice_and_stops_at_max_steps(ours, train, dataset):
    def run(batch, **options):
        return seen_by(
            train(ours, tr.IterableRecordDataset(dataset, batch), save_steps=1, **options)
        )

    seen = run(2, max_steps=9) + run(8, resume_at=9, max_steps=13)
    seen += run(20, resume_at=13, max_steps=17)
    assert seen == list(range(RECORDS)) * 3


def test_ours_resumes_a_stock_checkpoint_and_a_recipes(
    ours, transformers, train, dataset, tmp_path
):
    def stream():
        return tr.IterableRecordDataset(dataset, shuffle=True)

    unbroken = seen_by(train(transformers.Trainer, stream(), save_steps=5))
    assert (
        seen_by(train(ours, stream(), resume_at=10, per_device_train_batch_size=20))
        == unbroken[40:]
    )
    with pytest.raises(ValueError, match="does not say which records are left"):
        train(ours, stream(), resume_at=15)
    (loader := tr.RecordLoader(stream())).skip(60)
    path = tmp_path / "run" / "checkpoint-15" / "trainer_state.json"
    state = json.loads(path.read_text())
    state["stateful_callbacks"]["LoaderState"] = {"loader": loader.state_dict(), "steps": 10}
    path.write_text(json.dumps(state))
    resumed = train(ours, stream(), resume_at=15, per_device_train_batch_size=5)
    assert seen_by(resumed) == unbroken[60:]


def test_a_subclass_that_returns_a_record_loader_resumes(transformers, train, dataset):
    class Subclass(transformers.Trainer):
        def get_train_dataloader(self):
            return tr.RecordLoader(tr.IterableRecordDataset(with_draw(dataset), 4))

    train(Subclass, dataset, save_steps=13, max_steps=13)
    resumed = seen_by(train(Subclass, dataset, resume_at=13))
    assert resumed == drawn(dataset, 1)[12:] + drawn(dataset, 2)


def test_ours_weighs_a_short_last_batch_by_its_samples(ours, dataset, tmp_path):
    class Model(torch.nn.Linear):
        def forward(self, labels):
            return {"loss": labels.float().mean()}

    labelled = dataset.select(slice(10)).map(lambda sample: {"label": sample["id"], "unused": b"a"})
    metrics = ours(Model(1, 1), hugging_face_arguments(tmp_path)).evaluate(labelled)
    assert metrics["eval_loss"] == pytest.approx(4.5)


# Packs.


@pytest.fixture
def documents(tmp_path):
    rows = [[(7 * n + 3 * at) % 19 + 1 for at in range(size)] for n, size in enumerate(LENGTHS)]
    path = write(tmp_path / "text", [example(input_ids=row, labels=row) for row in rows])
    pads = {"input_ids": 0, "labels": -100}
    return tr.TFRecordDataset(
        path, {k: tr.Feature("int64", (None,), pad=v) for k, v in pads.items()}
    )


@pytest.fixture
def unpacked(documents):
    """transformers 4 would count each first label, though nothing predicts it."""

    def without_first_label(sample):
        sample["labels"][0] = -100
        return sample

    return documents.map(without_first_label)


@pytest.fixture
def packs(documents):
    return documents.pack(["input_ids", "labels"], 16, pad={"input_ids": 0, "labels": -100})


@pytest.fixture
def llama(transformers):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=20, num_hidden_layers=1, initializer_range=1.0, **sizes
    )
    return transformers.LlamaForCausalLM(config)


@pytest.fixture
def loss_of_documents(llama, documents):
    """Each by itself, with no Trainer."""
    with torch.no_grad():
        losses = [llama(**{k: v[None] for k, v in one.items()}).loss.item() for one in documents]
    weights = [size - 1 for size in LENGTHS]
    mean = sum(loss * weight for loss, weight in zip(losses, weights, strict=True)) / sum(weights)
    return pytest.approx(mean, rel=1e-5)


@pytest.fixture
def tokenizer(transformers):
    from tokenizers import Tokenizer, models

    words = Tokenizer(models.WordLevel({str(n): n for n in range(20)}, "1"))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="0")


@pytest.fixture
def one_step(llama, tmp_path):
    def make(kind, data, parts=None, **options):
        options |= {"per_device_train_batch_size": 8, "per_device_eval_batch_size": 8}
        arguments = hugging_face_arguments(tmp_path, max_steps=1, learning_rate=0.0, **options)
        return kind(llama, arguments, train_dataset=data, **parts or {})

    return make


@pytest.mark.parametrize(
    ("form", "passed"),
    [
        *itertools.product(["map-style", "stream"], ["nothing", "tokenizer", "collator"]),
        ("Subset, in a worker", "tokenizer"),
    ],
)
def test_the_loss_on_packs_is_that_on_their_documents(
    transformers, either, one_step, packs, loss_of_documents, tokenizer, form, passed
):
    parts = {
        "tokenizer": {"processing_class": tokenizer},
        "collator": {
            "data_collator": transformers.DataCollatorForLanguageModeling(tokenizer, False)
        },
    }.get(passed)
    data = {"map-style": packs, "stream": tr.IterableRecordDataset(packs)}.get(form)
    workers = int(data is None)
    data = Subset(packs, range(len(packs))) if data is None else data
    trainer = one_step(either, data, parts, dataloader_num_workers=workers)
    assert trainer.evaluate(data)["eval_loss"] == loss_of_documents
    assert trainer.train().training_loss == loss_of_documents


def test_declared_padding_holds(either, one_step, unpacked, loss_of_documents):
    assert one_step(either, unpacked).train().training_loss == loss_of_documents


def test_ours_takes_buckets_and_the_stock_trainer_refuses_them(
    ours, transformers, one_step, unpacked, loss_of_documents
):
    buckets = unpacked.bucket(["input_ids", "labels"], 64, pad={"input_ids": 0, "labels": -100})
    trainer = one_step(ours, buckets, gradient_accumulation_steps=len(buckets))
    assert trainer.train().training_loss == loss_of_documents
    with pytest.raises(ValueError, match="batch these whole batches again"):
        one_step(transformers.Trainer, buckets).train()


def test_packs_that_the_stock_trainer_would_run_together_are_refused(
    ours, transformers, one_step, packs, loss_of_documents
):
    with pytest.raises(ValueError, match="With remove_unused_columns=False"):
        one_step(transformers.Trainer, packs, remove_unused_columns=False).train()
    trainer = one_step(ours, packs, remove_unused_columns=False)
    assert trainer.train().training_loss == loss_of_documents


def test_packs_are_refused_for_a_model_that_cannot_keep_them_apart(
    either, transformers, one_step, llama, packs, tmp_path
):
    bloom = transformers.BloomForCausalLM(
        transformers.BloomConfig(vocab_size=20, hidden_size=8, n_layer=1, n_head=1)
    )
    with pytest.raises(ValueError, match="BloomForCausalLM takes no position_ids"):
        either(bloom, hugging_face_arguments(tmp_path), train_dataset=packs).train()
    llama.config._attn_implementation = "flash_attention_2"
    with pytest.raises(ValueError, match="only in a batch of one"):
        one_step(either, packs).train()
