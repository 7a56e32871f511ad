"""Whether a history could have come from one machine that does one thing at a time.

That is linearizability (Herlihy and Wing): each operation seems to take effect at one instant
between its call and its reply. The checker sees nothing but what the clients asked and were told.
It searches for such an order, as Wing and Gong do, and never tries the same state twice.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, TypeVar

State = TypeVar("State", bound=Hashable)


@dataclass(eq=False)
class Operation:
    """What one client asked, and what it was told."""

    client: str
    request: Any
    called_s: float
    answered_s: float = inf
    """If it never was, it may take effect at any later time, or not at all."""
    answer: object = None


def first_impossible(
    history: Sequence[Operation], start: State, apply: Callable[[State, Any], tuple[State, object]]
) -> Operation | None:
    """The earliest answer that no order of the operations explains, or None if one explains all.

    `apply` is the model: from a state and a request, it gives the next state and the answer.
    """
    first = tuple(sorted(history, key=lambda operation: operation.answered_s)), start
    to_try, seen, furthest = [first], {first}, None
    while to_try:
        left, state = to_try.pop()
        if not left or (due := left[0]).answered_s == inf:
            return None
        if furthest is None or due.answered_s > furthest.answered_s:
            furthest = due
        for index, operation in reversed(list(enumerate(left))):
            if operation.called_s <= due.answered_s:
                after, answer = apply(state, operation.request)
                step = left[:index] + left[index + 1 :], after
                fits = operation.answered_s == inf or answer == operation.answer
                if fits and step not in seen:
                    seen.add(step)
                    to_try.append(step)
    return furthest
