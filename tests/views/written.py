"""Small datasets from rows."""

import torchrecords as tr

NUMBER, SEQUENCE = tr.Feature("int64"), tr.Feature("int64", (None,))


def written(path, rows, features, **options):
    with tr.TFRecordWriter(path) as writer:
        for row in rows:
            writer.write(row)
    return tr.TFRecordDataset(path, features, **options)
