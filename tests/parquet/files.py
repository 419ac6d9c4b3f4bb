"""Writing Parquet files for tests, with pyarrow."""

from tests.support import require

require("pyarrow")

import pyarrow as pa  # noqa: E402
import pyarrow.parquet as pq  # noqa: E402

__all__ = ["chunk_of", "pa", "pq", "write"]


def write(path, columns, group=None, metadata=None, **options):
    table = pa.table(columns).replace_schema_metadata(metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=group, **options)
    return path


def chunk_of(path, group, column=0):
    """Where a column chunk starts and ends."""
    chunk = pq.read_metadata(path).row_group(group).column(column)
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return start, start + chunk.total_compressed_size
