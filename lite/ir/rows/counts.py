"""Represents sizes as polynomials in the number of rows and in other unknown sizes."""

import collections
from collections.abc import Iterable
from dataclasses import dataclass

_ROWS = ""  # the name of the number of rows; no value has it
Term = tuple[tuple[str, ...], int]  # sorted names, and their product's coefficient


@dataclass(frozen=True)
class Count:
    """Holds a size as a polynomial. Two counts are equal only if they are equal in every run."""

    terms: frozenset[Term]

    @staticmethod
    def of(*terms: Term) -> "Count":
        sums = collections.Counter[tuple[str, ...]]()
        for names, coefficient in terms:
            sums[tuple(sorted(names))] += coefficient
        return Count(frozenset(term for term in sums.items() if term[1]))

    @property
    def has_rows(self) -> bool:
        return any(_ROWS in names for names, _ in self.terms)

    @property
    def has_unknowns(self) -> bool:
        """Tells whether the count depends on any size but the number of rows."""
        return any(name != _ROWS for names, _ in self.terms for name in names)

    @property
    def as_number(self) -> int | None:
        """Returns the count's value if that is the same in every run, and else None."""
        terms = dict(self.terms)
        return terms.get((), 0) if terms.keys() <= {()} else None

    def __add__(self, other: "Count") -> "Count":
        return Count.of(*self.terms, *other.terms)

    def __sub__(self, other: "Count") -> "Count":
        return self + other * number(-1)

    def __mul__(self, other: "Count") -> "Count":
        return Count.of(*((a + b, m * n) for a, m in self.terms for b, n in other.terms))

    def over(self, divisor: "Count") -> "Count | None":
        """Returns the quotient, or None unless it is known to be whole."""
        if len(divisor.terms) != 1:
            return None
        ((below, step),), terms = divisor.terms, []
        for names, coefficient in self.terms:
            left = collections.Counter(names) - collections.Counter(below)
            if coefficient % step or left.total() != len(names) - len(below):
                return None
            terms.append((tuple(left.elements()), coefficient // step))
        return Count.of(*terms)

    def remainder(self, divisor: "Count") -> "Count | None":
        """Returns the remainder, or None unless it is the same number in every run."""
        constant = dict(self.terms).get((), 0)
        if (self - number(constant)).over(divisor) is None:
            return None
        step = divisor.as_number
        if constant and step is None:
            return None
        return number(constant % step if step else 0)


def number(value: int) -> Count:
    return Count.of(((), value))


def unknown(name: str) -> Count:
    """Returns a count for an unknown size that does not depend on the batch."""
    return Count.of(((name,), 1))


def product(counts: Iterable[Count]) -> Count:
    result = ONE
    for count in counts:
        result *= count
    return result


ZERO, ONE, ROWS = number(0), number(1), unknown(_ROWS)
