"""One name for any MDP: an example, a Gymnasium environment, or a file."""

import ast
import inspect
import os
import re
from pathlib import Path
from typing import Any

from pgcore.mdp.examples import DEFAULT_GAMMA, EXAMPLES
from pgcore.mdp.model import MDP
from pgcore.mdp.readers.files import read_csv, read_npz
from pgcore.numerics.spelling import suggestion

__all__ = ["load_mdp"]

_READERS = {".csv": read_csv, ".tsv": read_csv, ".txt": read_csv, ".npz": read_npz}


def load_mdp(source: str | os.PathLike[str], gamma: float | None = None, *, seed: int = 0) -> MDP:
    """Load an MDP by name.

    Parameters
    ----------
    source
        A ``.csv`` or ``.npz`` file; ``gym:ID``; or an example: ``bandit``, ``chain``, ``garnet``
        (also called ``random``), ``gridworld``, ``nonconcave``, ``riverswim``. Options follow a
        colon, as in ``garnet:states=20,actions=4`` or ``gym:FrozenLake-v1:is_slippery=false``.
    gamma
        The discount. By default the source's own, and 0.9 where it has none.
    seed
        The seed of a random example, unless its options give one.

    Examples
    --------
    >>> load_mdp("gym:FrozenLake8x8-v1", gamma=0.99)
    MDP(64 states, 4 actions, gamma=0.99)
    >>> load_mdp("bandit:rewards=[1, 0.5]")
    MDP(1 states, 2 actions, gamma=0.5)
    """
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"the source of an MDP must be a name or a path, not {source!r:.60}")
    text = os.fspath(source)
    if reader := _READERS.get(Path(text).suffix.lower()):
        return reader(Path(text).expanduser(), gamma)
    name, _, rest = text.strip().partition(":")
    if name.lower() == "gym":
        # Importing Gymnasium takes a while, and most sources do not need it.
        from pgcore.mdp.readers.gym import read_environment

        identifier, _, options = rest.partition(":")
        return read_environment(
            identifier, DEFAULT_GAMMA if gamma is None else gamma, _parse_options(options)
        )
    example = EXAMPLES.get(re.sub("[-_ ]", "", name.lower()))
    if example is None:
        raise ValueError(
            f"unknown MDP {text!r}{suggestion(name, EXAMPLES)}. Give a .csv or .npz file, "
            f"gym:ID, or one of {', '.join(EXAMPLES)}"
        )
    known, chosen = inspect.signature(example).parameters, _parse_options(rest)
    for option in chosen.keys() - known:
        raise ValueError(
            f"{name} has no option {option!r}{suggestion(option, known)}. "
            f"Its options are {', '.join(known)}"
        )
    if "seed" in known:
        chosen.setdefault("seed", seed)
    return example(**chosen | ({} if gamma is None else {"gamma": gamma}))


def _parse_options(text: str) -> dict[str, Any]:
    options = {}
    # A comma inside brackets belongs to a list.
    for item in filter(str.strip, re.split(r",(?![^\[]*\])", text)):
        # A space may stand for "=", which papermill cannot read in a notebook's default.
        if not (option := re.fullmatch(r"(\w+)[\s=]+(.+)", item.strip())):
            raise ValueError(f"an MDP's option must read NAME=VALUE, not {item!r}")
        key, value = option.groups()
        try:
            options[key] = ast.literal_eval(value.title() if value.isalpha() else value)
        except (ValueError, SyntaxError):
            options[key] = value
    return options
