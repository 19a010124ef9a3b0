"""Keeps database passwords out of everything that the command prints."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from ebbing.cli.arguments import URL_VARIABLE
from ebbing.settings import MAX_BYTES

# These find the password in the part of a URL before its last @, with or without a scheme.
_IN_A_URL = r"(?s):/++[^:]*+:(.+)", r"(?s):(?!/)(.+)"
# This finds password=... in libpq's keywords or a URL's query. Unquoted, it runs to the next key.
_AS_A_KEYWORD = r"(?is)(?:password|passwd|pwd)\s*=\s*('(?:\\.|[^'])*+'|.+?(?=[&\s]\w++ *+=|$))"
_BETWEEN_PIECES = r"""[\s@/?&'"\\]+"""


class Secrets:
    """The passwords in all that the command was given, wherever they were put by mistake."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._secrets: set[str] = set()
        self.learn([*arguments, os.environ.get(URL_VARIABLE, "")])

    def learn_from(self, settings_file: Path) -> None:
        """Read the file as plain lines, since an error may quote it before it is understood."""
        with suppress(OSError), settings_file.open(encoding="utf-8", errors="replace") as file:
            self.learn(file.read(MAX_BYTES).splitlines())

    def hide(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
        return text

    def learn(self, texts: Iterable[str]) -> None:
        for text in texts:
            found = [
                each for form in _IN_A_URL for each in re.findall(form, text.rpartition("@")[0])
            ]
            for secret in found[:1] + re.findall(_AS_A_KEYWORD, text):
                pieces = [each for each in re.split(_BETWEEN_PIECES, secret) if len(each) > 2]
                for each in (secret, *pieces):  # a message may quote it whole, cut up or escaped
                    self._secrets |= {each, unquote(each), quote(each), ascii(each)[1:-1]}
