"""Records that are not Examples: take their bytes, and parse them yourself. Needs `protobuf`."""

import tempfile

from google.protobuf.duration_pb2 import Duration  # Stands for any generated message class.
from torch.utils.data import DataLoader

import torchrecords as tr


def parse(payload):
    message = Duration.FromString(payload)
    return {"seconds": message.seconds + message.nanos / 1e9}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with tr.TFRecordWriter(f"{folder}/durations.gz", compression_type="GZIP") as writer:
            for seconds in range(100):
                writer.write(Duration(seconds=seconds, nanos=500_000_000).SerializeToString())

        dataset = tr.TFRecordDataset(f"{folder}/durations.gz", transform=parse)
        total = sum(batch["seconds"].sum() for batch in DataLoader(dataset, batch_size=32))
        print(f"{len(dataset)} durations, {total:.0f} seconds in all")
