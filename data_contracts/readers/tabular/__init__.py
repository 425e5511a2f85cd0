"""The reader for delimited text and Parquet."""
