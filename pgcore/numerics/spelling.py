"""Help with a misspelled name. It loads no NumPy, since ``pgcore list`` uses it."""

import difflib
from collections.abc import Iterable


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest valid word, as the end of a sentence."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0.5)
    return f" (did you mean {nearest[0]}?)" if nearest else ""
