"""Arrow tables to columns. Only Parquet imports this package, as it needs pyarrow."""
