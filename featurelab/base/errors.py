"""The errors that users can mend themselves."""


class InputError(ValueError):
    """Input that can't be used. The message gives the value, the rule and the remedy."""


class WriteError(OSError):
    """A full disk, or a folder that can't be written to. The message gives the place and remedy."""


class FeaturelabWarning(UserWarning):
    """Something that may make a result wrong. Commands print it, and reports show it."""
