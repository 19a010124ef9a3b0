"""Keeps database passwords out of everything that the command prints."""

import re
from collections.abc import Sequence
from urllib.parse import unquote


def without_password(text: str, urls: Sequence[str]) -> str:
    """Blank out the passwords of some URLs, however malformed, and the pieces of them."""
    secrets = set()
    for url in urls:
        found = re.findall(r"^(?:[^:/]*:/+)?[^:]*:(.+)@", url, re.DOTALL)
        for secret in found + re.findall(r"(?i)(?:password|passwd|pwd)\s*=\s*([^&\s]+)", url):
            secrets |= {
                secret,
                unquote(secret),
                *[s for s in re.split(r"[@/?]", secret) if len(s) > 2],
            }
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
    return text
