"""Training, calibration, evaluation and import of bundles."""
