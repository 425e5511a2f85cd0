"""Training and calibration of activity bundles."""
