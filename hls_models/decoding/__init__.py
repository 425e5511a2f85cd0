"""Decoding of posteriors into records: LBSA and TRL."""
