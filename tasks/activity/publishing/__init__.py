"""The commit of a batch."""
