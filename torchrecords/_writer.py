from ._writing.writer import TFRecordWriter as TFRecordWriter
