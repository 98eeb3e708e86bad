"""MDPs from files: a transition list in CSV, or arrays in an ``.npz`` archive."""

import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from pgcore.mdp.examples import DEFAULT_GAMMA
from pgcore.mdp.model import MDP
from pgcore.mdp.readers.table import Table, read_table
from pgcore.numerics.inputs import MAX_DENSE_ENTRIES, SUM_TOLERANCE, Indices, TooLarge, limit_dense

#: A short file can name many states and many actions, and every pair takes memory.
MAX_PAIRS = 50_000_000
_SPARSE_KEYS = ("P_data", "P_row", "P_col")
_OPTIONAL_KEYS = ("gamma", "rho", "states", "actions")
_NUMERAL = re.compile(r"[+-]?(0|[1-9]\d{0,14})(\.\d*)?([eE]\+?[01]?\d)?")


def read_csv(path: str | Path, gamma: float | None = None) -> MDP:
    """Read rows of state, action, next state, probability and reward, under a header.

    Repeated rows add, and a pair with no rows is an unavailable action. Numbered labels are
    sorted; words keep the order in which they first head a row. The start is uniform.
    """
    with _naming(path):
        with open(path, encoding="utf-8-sig", newline="") as file:
            table = read_table(file)
        return _from_table(table, DEFAULT_GAMMA if gamma is None else gamma)


def read_npz(path: str | Path, gamma: float | None = None) -> MDP:
    """Read ``P`` and ``r``, and any of ``gamma``, ``rho``, ``states`` and ``actions``.

    A sparse ``P`` is stored as its COO arrays ``P_data``, ``P_row`` and ``P_col``. Pickled objects
    are never loaded.
    """
    with _naming(path):
        arrays = _load_arrays(path)
        r = arrays["r"]
        if "P" in arrays:
            P = arrays["P"]
        else:
            data, row, column = (arrays[key] for key in _SPARSE_KEYS)
            if r.ndim != 2 or row.dtype.kind not in "iu" or column.dtype.kind not in "iu":
                raise ValueError("a sparse P needs integers in P_row and P_col, and r[s, a]")
            P = sparse.coo_array((data, (row, column)), shape=(r.size, len(r)))
        if gamma is None:
            gamma = arrays["gamma"].squeeze() if "gamma" in arrays else DEFAULT_GAMMA
        labels = {
            key: arrays[key].ravel().tolist() for key in ("states", "actions") if key in arrays
        }
        return MDP(P, r, gamma, arrays.get("rho"), **labels)


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    """Turn every way in which a file can be wrong into a ``ValueError`` that names it."""
    try:
        yield
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is no intact .npz archive: {error}") from None
    except ValueError as error:
        kind = TooLarge if isinstance(error, TooLarge) else ValueError
        raise kind(f"{path}: {error}") from None


def _load_arrays(path: str | Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        found = f"the keys found are {', '.join(members) or 'none'}"
        needed = ("P",) if "P" in members or not members.keys() & _SPARSE_KEYS else _SPARSE_KEYS
        if missing := [key for key in (*needed, "r") if key not in members]:
            raise ValueError(f"the archive lacks {' and '.join(missing)}; {found}")
        for key in members:
            meant = key.lower().replace("discount", "gamma")
            if meant in _OPTIONAL_KEYS and meant not in members:
                raise ValueError(f"the key {key} would be ignored; name it {meant}")
        arrays = {}
        for key in members.keys() & {*needed, "r", *_OPTIONAL_KEYS}:
            if members[key].file_size > 8 * MAX_DENSE_ENTRIES:
                raise TooLarge(f"{key} unpacks to more than {8 * MAX_DENSE_ENTRIES:,} bytes")
            try:
                with archive.open(members[key]) as stream:
                    arrays[key] = np.lib.format.read_array(stream, allow_pickle=False)
            except (ValueError, MemoryError) as error:
                raise ValueError(
                    f"{key} is no plain array, and pickles are never loaded ({error}); store a "
                    f"sparse P as {', '.join(_SPARSE_KEYS)}"
                ) from None
    return arrays


def _from_table(table: Table, gamma: float) -> MDP:
    states, state_index = _labels(table.state_texts, table.state)
    actions, action_index = _labels(table.action_texts, table.action)
    S, A = len(states), len(actions)
    limit_dense("A reward for each state and action", S, A, limit=MAX_PAIRS)
    pair = state_index[table.state] * A + action_index[table.action]
    successor = state_index[table.next_state]
    available = np.bincount(pair, minlength=S * A) > 0
    # Taking such a state as terminal would turn a typing slip or a cut-off file into another MDP.
    if (dangling := np.bincount(pair // A, minlength=S)[successor] == 0).any():
        row = dangling.argmax()
        raise ValueError(
            f"line {table.line[row]}: state {states[successor[row]]!r} has no rows of its own, so "
            "no available action. If it is terminal, add a row that leads from it to itself with "
            "probability 1 and reward 0"
        )
    _refuse_twins("state", states, available.reshape(S, A), pair // A, table.line)
    _refuse_twins("action", actions, available.reshape(S, A).T, pair % A, table.line)
    mass = np.bincount(pair, table.probability, S * A)
    if (wrong := (np.abs(mass - 1) > SUM_TOLERANCE)[pair]).any():
        first = pair[wrong.argmax()]
        lines = table.line[pair == first]
        listed = ", ".join(f"line {line}" for line in lines[:6]) + ", ..." * (len(lines) > 6)
        raise ValueError(
            f"{listed}: the probabilities of state {states[first // A]!r}, action "
            f"{actions[first % A]!r} sum to {mass[first]:.8g}, not 1"
        )
    earned = np.bincount(pair, table.probability * table.reward, S * A)
    r = np.divide(earned, mass, out=np.full(S * A, -np.inf), where=available)
    P = sparse.coo_array((table.probability, (pair, successor)), shape=(S * A, S))
    return MDP(P, r.reshape(S, A), gamma, states=states, actions=actions)


def _refuse_twins(
    kind: str, labels: Sequence[Any], available: Any, used: Indices, lines: Indices
) -> None:
    """Refuse two spellings of a word that share out one label's rows, such as Left and left."""
    if not isinstance(labels[0], str):
        return
    seen: dict[str, int] = {}
    for i, label in enumerate(labels):
        twin = seen.setdefault(label.casefold(), i)
        if twin != i and len(label) > 1 and not (available[i] & available[twin]).any():
            raise ValueError(
                f"line {lines[(used == i).argmax()]}: the {kind} {label!r} differs from "
                f"{labels[twin]!r} only in letter case; spell them alike, or rename one"
            )


def _labels(texts: list[str], heads: Indices) -> tuple[Sequence[Any], Indices]:
    """The distinct labels in order, and each text's index among them.

    Spellings such as 7, 7.0 and 7e0 are one label if every label is a whole number.
    """
    names: list[Any] = [unicodedata.normalize("NFC", text.strip()) for text in texts]
    if all(_NUMERAL.fullmatch(name) and float(name).is_integer() for name in names):
        names = [int(float(name)) for name in names]
        labels = sorted(set(names))
    else:
        first_row = np.full(len(names), len(heads))
        np.minimum.at(first_row, heads, np.arange(len(heads)))
        labels = list(dict.fromkeys(names[i] for i in first_row.argsort(kind="stable")))
    position = {label: i for i, label in enumerate(labels)}
    index = np.array([position[name] for name in names], np.int32)
    return range(len(labels)) if labels == list(range(len(labels))) else labels, index
