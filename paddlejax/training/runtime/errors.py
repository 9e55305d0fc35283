"""The error for a user's mistake."""


class UserError(Exception):
    """Something the user can mend. The command line prints its message alone and exits 2."""


class DivergedError(UserError):
    """Training cannot go on with these settings."""


class Stopped(Exception):
    """The run ended early through no mistake. The command line exits with `status`."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
