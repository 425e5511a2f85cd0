"""What the flows share: executors, the batch loop and monitoring."""
