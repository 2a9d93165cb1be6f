"""Makes a user's text safe to print or draw."""


def printable(text: str, keep: str = "") -> str:
    """Blank out control characters but those in `keep`, so that text cannot move the cursor."""
    return "".join(each if each.isprintable() or each in keep else " " for each in text)
