"""What can be wrong with a file."""


class InputError(ValueError):
    """A file cannot be used. The text names it, the cause and, where there is one, the line."""
