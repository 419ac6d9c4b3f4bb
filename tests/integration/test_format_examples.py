import gzip
import json
import re

import pytest

import torchrecords as tr
from tests.jobs import job
from tests.support import ROOT, python, require, skip_outside_ci

EXAMPLES = ROOT / "examples"
GPT2 = "openai-community/gpt2"

pytestmark = pytest.mark.slow


def output_of(name, *arguments):
    return job(EXAMPLES / name, *arguments).stdout


def losses_in(output):
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", output)]
    assert len(losses) == 3
    return losses


def test_pictures_are_matched_to_their_captions():
    output = output_of("image_captions.py")
    assert re.match(r"5\d\d of 600 pictures", output)
    assert losses_in(output)[-1] < losses_in(output)[0] - 0.3


def test_text_is_tokenised_once_by_gpt2_and_then_packed_and_mixed(tmp_path):
    require("transformers")
    from tokenizers import Tokenizer

    # In a process of its own, as other tests have put this one's huggingface_hub offline.
    download = (
        f"import huggingface_hub as hub; print(hub.hf_hub_download({GPT2!r}, 'tokenizer.json'))"
    )
    result = python("-c", download, check=False)
    if result.returncode:
        skip_outside_ci(f"GPT-2's tokenizer cannot be downloaded: {result.stderr}")
    tokenizer = Tokenizer.from_file(result.stdout.strip())
    assert tokenizer.encode("Hello world").ids == [15496, 995]
    output = output_of("tokenise_once.py", tmp_path, "--tokenizer", GPT2)
    assert losses_in(output)[-1] < losses_in(output)[0] - 1
    for name in ("prose", "sums"):
        with gzip.open(tmp_path / f"{name}.jsonl.gz") as lines:
            expected = [[*tokenizer.encode(json.loads(line)["text"]).ids, 50256] for line in lines]
        assert f"{name}: 400 documents, {sum(map(len, expected)):,} tokens" in output
        saved = tr.TFRecordDataset(
            tmp_path / "gpt2" / f"{name}-*", {"tokens": tr.Feature("int64", (None,))}
        )
        assert [row.tolist() for row in saved.read_batch(range(400))["tokens"].unbind()] == expected
