"""The package's exception."""


class ModelError(ValueError):
    """An invalid bundle, checkpoint, policy or array. The message gives the cause."""

    code = "invalid_model"
