"""Which file version holds each recording, and how a user's recordings lie in time."""
