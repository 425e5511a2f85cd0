"""Clock repair, resampling and gaps."""
