"""Value types and the bundle format."""
