"""Which of two labels is the positive one, as far as their words tell."""

import re
from collections.abc import Collection

_NEGATIVE = {
    *("0", "-", "n", "no", "false", "neg", "negative", "none", "absent", "control", "controls"),
    *("ctrl", "normal", "healthy", "benign", "low", "unaffected", "unremarkable", "wildtype"),
    *("wild", "wt", "mss"),
}
_NEGATED = re.compile(r"(?:non[\W_]*|(?:no|not|without)[\W_]+)(.+)|(.+?)(?:[\W_]free|-)")
# Apart, these letters tell nothing: f and m may be the sexes.
_INITIALS = (("f", "t"), ("b", "m"))
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def in_order(names: Collection[str]) -> list[str]:
    """Numbers by value, and words by the alphabet; but of two, a negative one comes first."""
    ordered = sorted(names, key=lambda name: (float(name) if _NUMBER.fullmatch(name) else 0, name))
    is_pair_of_words = len(ordered) == 2 and not _are_numbers(ordered)
    return sorted(ordered, key=_is_negative, reverse=True) if is_pair_of_words else ordered


def tells_positive(pair: Collection[str]) -> bool:
    """Whether `in_order` puts the positive class second for a better reason than the alphabet."""
    return (
        _are_numbers(pair) or tuple(sorted(pair)) in _INITIALS or sum(map(_is_negative, pair)) == 1
    )


def _are_numbers(names: Collection[str]) -> bool:
    return all(map(_NUMBER.fullmatch, names))


def _is_negative(name: str) -> bool:
    """Only a negative word settles a pair: cancer is positive beside normal, not metastasis."""
    if name in _NEGATIVE:
        return True
    if match := _NEGATED.fullmatch(name):
        return not _is_negative(match[1] or match[2])
    return any(word in _NEGATIVE for word in re.findall(r"[^\W\d_]{2,}", name))
