"""The one error that users are meant to read."""


class InputError(ValueError):
    """A file, flag or setting is wrong. The message names it; the command line prints no traceback."""
