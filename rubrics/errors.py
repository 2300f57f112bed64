"""The errors that are a user's to mend, as opposed to faults of the program."""


class DocketError(Exception):
    """Bad input or a store that cannot be used. The message says where, what, and what to do."""


class RecordError(DocketError):
    """One record is at fault. Whoever knows its file and line adds them."""
