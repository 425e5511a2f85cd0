"""Threads, progress, per-file failures and run summaries."""
