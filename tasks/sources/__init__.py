"""Source listing, and exports that are read without a lake."""
