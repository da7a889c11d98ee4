"""The error that users can mend themselves."""


class InputError(ValueError):
    """Input that can't be used. The message gives the value, the rule and the remedy."""
