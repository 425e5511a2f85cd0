"""The single-pass convolutional network."""
