"""The constrained form of a penalised fit, in which a bound on the coefficients takes the place of alpha."""

from tenfold.errors import InputError
from tenfold.findings import notify
from tenfold.interface.settings import check_number, is_auto


def check_budget(budget: object, alpha: object, *, strict: bool) -> float | None:
    """The bound, if there is one. With `strict` it must be above 0."""
    if budget is None:
        return None
    if not is_auto(alpha):
        raise InputError("Give either alpha or budget, since each decides the other.")
    return check_number("budget", budget, strict=strict)


def note_unspent(budget: float) -> None:
    notify("budget_unspent", f"Least squares is within the budget of {budget:g}, so alpha is 0.", quiet=True)
