"""Speech from FLAC bytes, in batches of at most 8 padded seconds. It needs `pip install soundfile`.

The batches are planned from each record's stored duration, so no clip is decoded before its batch
is due. The "words" here are four tones in noise.
"""

import io
import tempfile

import numpy as np
import soundfile
import torch

import torchrecords as tr

RATE, SECONDS_IN_A_BATCH = 8000, 8.0
FRAME, TONES = 64, [500, 1000, 2000, 3000]


def write_data(path):
    rng = np.random.default_rng(0)
    with tr.TFRecordWriter(path) as writer:
        for word in rng.integers(len(TONES), size=200):
            times = np.arange(rng.integers(RATE // 8, RATE)) / RATE
            wave = 0.2 * np.sin(2 * np.pi * TONES[word] * times) + rng.normal(0, 0.1, len(times))
            soundfile.write(flac := io.BytesIO(), wave, RATE, format="FLAC")
            writer.write({"flac": flac.getvalue(), "seconds": len(wave) / RATE, "word": word})


def decode(record):
    wave, _ = soundfile.read(io.BytesIO(record["flac"]), dtype="float32")
    return {"wave": wave, "word": record["word"]}


def spectra(batch):
    """Each clip's mean spectrum, over its own frames and not the padding."""
    frames = batch["wave"].unfold(1, FRAME, FRAME)
    counts = batch["wave_lengths"][:, None] // FRAME
    is_sound = torch.arange(frames.shape[1]) < counts
    return (torch.fft.rfft(frames).abs() * is_sound[:, :, None]).sum(1) / counts


def train(path):
    features = {
        "flac": tr.Feature(bytes),
        "seconds": tr.Feature(torch.float32),
        "word": tr.Feature(torch.int64),
    }
    clips = tr.TFRecordDataset(path, features).map(decode, pad={"wave": 0.0})
    batches = clips.bucket("seconds", SECONDS_IN_A_BATCH)
    loader = tr.RecordLoader(tr.IterableRecordDataset(batches, shuffle=True))

    model = torch.nn.Linear(FRAME // 2 + 1, len(TONES))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(3):
        losses, longest = [], 0
        for batch in loader:
            loss = torch.nn.functional.cross_entropy(model(spectra(batch)), batch["word"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            longest = max(longest, batch["wave"].numel() / RATE)
        print(
            f"epoch {epoch}: loss {np.mean(losses):.3f}, at most {longest:.2f} seconds in a batch"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_data(f"{folder}/speech.tfrecord")
        train(f"{folder}/speech.tfrecord")
