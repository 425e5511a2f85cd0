"""Device profiles, and the interpretation of file names."""
