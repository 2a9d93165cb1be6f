"""The failures that a user is told about in a sentence, with no traceback."""


class CorneafedError(Exception):
    """The work could not be done. Exit status 1."""


class InputError(CorneafedError):
    """A file or argument is wrong. Exit status 2.

    The text may name patients and files, so it never leaves the site.
    """
