"""Writing TFRecord files: one record at a time, or a whole view at once."""
