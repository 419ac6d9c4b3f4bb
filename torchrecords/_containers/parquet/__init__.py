"""Parquet files, through pyarrow. Importing this package does not import pyarrow."""

from .container import ParquetContainer

__all__ = ["ParquetContainer"]
