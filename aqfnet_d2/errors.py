"""The one exception that users are meant to see."""


class InputError(Exception):
    """A problem with a user's file, option or run. Commands print it as one line, without a traceback."""
