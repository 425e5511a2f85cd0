"""The lake's stored formats, and the transaction that changes them."""

DEFAULT_LOCK_TIMEOUT_S = 3600.0  # Here, because `--help` shows it and must not import the modules below.
