import torchrecords as tr
from tests.containers.conformance import FormatConformance
from tests.parquet.files import pa, write
from torchrecords._containers.parquet import ParquetContainer


class TestParquet(FormatConformance):
    container, dataset, suffix = ParquetContainer, tr.ParquetDataset, ".parquet"

    def write(self, path, texts):
        write(path, {"text": pa.array(texts, pa.string())}, group=6)

    def text_of(self, sample):
        return sample["text"]
