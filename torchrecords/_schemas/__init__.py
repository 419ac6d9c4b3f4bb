"""A buffer of records to columns: specs, Example parsing and encoding, raw dtypes, inference."""
