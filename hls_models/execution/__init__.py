"""Threads, chunking and filtering for long recordings."""
