"""Reject URLs with credentials, because Prefect stores flow parameters. Uses the standard library only."""

import re

from data_contracts.errors import OptionError

_URL_WITH_CREDENTIALS = re.compile(r"\s*[\w+]+://([^/]*@|[^/]*:.*@|.*[?&](X-Amz-|AWSAccessKeyId))")


def check_no_credentials(text: str) -> None:
    """Raise `OptionError`, which does not repeat `text`, if it is a URL with a password or a signature."""
    if _URL_WITH_CREDENTIALS.match(text):
        raise OptionError("A URL may not hold credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead.")
