"""One training recipe per architecture."""
