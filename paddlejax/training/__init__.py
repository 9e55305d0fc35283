"""The job behind `paddlejax train` and `predict`. The command line is its public face."""

__all__: list[str] = []
