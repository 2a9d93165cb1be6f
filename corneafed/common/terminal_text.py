"""Keeps text from a file or another machine from commanding a terminal."""

import logging
import re

# Control codes other than tab and newline, and the marks that reverse the order of text.
_COMMANDS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Blank out whatever a terminal would obey. Lines are kept."""
    return _COMMANDS.sub(" ", text)


class HarmlessFormatter(logging.Formatter):
    """Formats log records as `harmless` text."""

    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))
