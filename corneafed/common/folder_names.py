"""Names for the folders of results, which a person can recognise and any system can hold."""

import re

_LONGEST_TITLE = 40  # Windows allows a whole path only 260 characters


def dated_name(time: str, title: str, identifier: str) -> str:
    """Return a name such as `2027-01-04-ectasia-in-teenagers-ID`. The title may be any text."""
    words = "-".join(re.findall(r"[^\W_]+", title.lower()))[:_LONGEST_TITLE].rstrip("-")
    return "-".join(filter(None, [time.split()[0], words, identifier]))
