"""The error for a user's mistake."""


class UserError(Exception):
    """Something the user can mend. The command line prints its message alone and exits 2."""
