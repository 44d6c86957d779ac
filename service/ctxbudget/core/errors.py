"""The failures that a caller is told about. Their text never quotes a prompt or a key."""


class BudgetError(Exception):
    """The base of every expected failure."""


class InvalidInputError(BudgetError):
    """A field of the request cannot be used."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(f"{field}: {cause}")
        self.field = field
        self.cause = cause


class StaleTicketError(BudgetError):
    """A sound ticket that this request cannot extend."""


class UnknownVersionError(BudgetError):
    """A stored record is of a version that this release does not know."""


class LimitExceededError(BudgetError):
    """A limit on size or rate was passed."""


class UnknownSessionError(BudgetError):
    """Nothing is stored for the session."""


class StoreUnavailableError(BudgetError):
    """The store did not answer in time, or refused. A write may still have applied."""

    def __init__(self, *message: str, refused: bool = False) -> None:
        super().__init__(*message)
        self.refused = refused  # it did answer, so other calls may well succeed


class OverloadedError(BudgetError):
    """The replica has no room for this call now."""
