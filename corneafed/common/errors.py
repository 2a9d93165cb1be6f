"""Expected failures, which are shown to the user as a message without a traceback."""


class CorneafedError(Exception):
    """The work could not be done. Exit status 1."""


class InputError(CorneafedError):
    """A file or argument is wrong. Exit status 2.

    The message may name patients and files, so it never leaves the site.
    """
