"""Whether a sparse matrix is worth factoring, and in which order. ``links`` is its pattern."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import spilu

from pgcore.numerics.inputs import Indices

# Up to this width, a band has hardly more fill than a minimum degree order would leave.
_NARROW = 32


def pivot_order(links: Any) -> Indices:
    """A minimum degree order. Dropping every entry leaves SuperLU nothing else to compute."""
    diagonal = (links.nnz + 1) * sparse.eye_array(links.shape[0])
    matrix = (sparse.csr_array(links, dtype=float) + diagonal).T
    options = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
    factors = spilu(matrix, 1, 1, diag_pivot_thresh=0, relax=1, panel_size=1, **options)
    return np.argsort(factors.perm_c)


def narrow_pivot_order(links: Any, max_band: float) -> Indices | None:
    """An order for a large matrix, or ``None`` if its band is wider than ``max_band``.

    Hubs, such as a state that all others can reset to, go last and are no part of the band.
    """
    degrees = np.diff(links.indptr) + np.bincount(links.indices, minlength=links.shape[0])
    if (hubs := degrees > 10 * max(math.sqrt(len(degrees)), degrees.mean())).any():
        others = sparse.diags_array(~hubs, dtype=bool)
        links = others @ links @ others
    if not (band := narrow_band(links, max_band - np.count_nonzero(hubs))):
        return None
    order = band.order if band.width <= _NARROW else pivot_order(links)
    return order[np.argsort(hubs[order], kind="stable")]


class Band(NamedTuple):
    order: Indices
    width: int


def narrow_band(links: Any, limit: float) -> Band | None:
    """Reverse Cuthill-McKee's band, unless it is wider than ``limit`` or than a few grids'."""
    if _spreads_past(links, limit := min(4 * math.sqrt(links.shape[0]), limit)):
        return None
    pattern = links.copy().astype(bool, copy=False)
    pattern.eliminate_zeros()
    place = np.argsort(order := reverse_cuthill_mckee(pattern)).astype(np.int32)
    width = np.abs(place.repeat(np.diff(pattern.indptr)) - place[pattern.indices]).max(initial=0)
    return Band(order, width) if width <= limit else None


def _spreads_past(links: Any, width: float) -> bool:
    """A quick proof that no band is so narrow: a step would cross at most one band each way."""
    near, older = {links.shape[0] // 2}, set[int]()
    for steps in range(1, 5 + links.shape[0] // 20_000):
        frontier, older = near - older, near.copy()
        for row in frontier:
            entries = slice(*links.indptr[row : row + 2].tolist())
            near.update(links.indices[entries][links.data[entries] != 0].tolist())
            if len(near) > 2 * steps * width + 1:
                return True
    return False
