"""Choose how an MDP's policies are evaluated, by the pattern of its transitions."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from pgcore.mdp.model import MDP, once_per_mdp
from pgcore.mdp.solvers.evaluator import Evaluator
from pgcore.mdp.solvers.large import LargeEvaluator
from pgcore.mdp.solvers.operators import DenseOperator, SparseOperator
from pgcore.mdp.solvers.system import MAX_FACTORED, state_graph
from pgcore.mdp.solvers.warm import WarmEvaluator
from pgcore.numerics.elimination import DenseLU
from pgcore.numerics.inputs import Array, read_only
from pgcore.numerics.ordering import narrow_pivot_order, pivot_order
from pgcore.numerics.sparse_elimination import SparseLU, plan_sparse

AnyEvaluator: TypeAlias = Evaluator | WarmEvaluator | LargeEvaluator

_ALWAYS_DENSE = 12
_SPARSE_DENSITY = 0.2
# Up to this size, factoring at every step costs no more than checking a guess.
_ALWAYS_FACTOR = 6
# From this size on, a dense chain that mixes quickly is cheaper to iterate from nothing.
_WORTH_ITERATING = 100
# A large MDP is factored if its band is no dearer than this many operations for each step of the
# horizon: any chain, or a grid of 12,000 to 40,000 states. Past that, iterating is quicker.
_BAND_OPERATIONS = 10**7
_MAX_BAND_ENTRIES = 10**7


def evaluator_for(
    mdp: MDP, start: Array | None = None, *, r: Array | None = None, warm: bool = True
) -> AnyEvaluator:
    """A fresh evaluator, which also tracks the visitation from ``start`` if that is given.

    ``r`` replaces the rewards. ``warm=False`` says that there is no sequence of similar policies
    to learn from.
    """
    plan, r = _plan(mdp), mdp.r if r is None else r
    if plan is None:
        return LargeEvaluator(mdp, r, start)
    (S, A), (operator, pattern, patience) = mdp.shape, plan
    restarts = np.empty(0) if start is None else (1 - mdp.gamma) * start
    direct = Evaluator(
        v=np.empty(S),
        q=np.empty((S, A)),
        advantage=np.empty((S, A)),
        visitation=np.empty(len(restarts)),
        r=r.copy(),
        gamma=mdp.gamma,
        restarts=restarts,
        operator=operator,
        factors=pattern.blank() if pattern else DenseLU.allocate(S),
        x=np.empty(S + len(restarts)),
        ahead=np.empty(S * A),
    )
    warm |= isinstance(operator, DenseOperator) and S >= _WORTH_ITERATING
    return WarmEvaluator.around(direct, patience) if warm and patience else direct


def evaluated(
    mdp: MDP, policy: Array, start: Array | None = None, *, r: Array | None = None
) -> AnyEvaluator:
    """An evaluator that holds the results for one policy."""
    evaluator = evaluator_for(mdp, start, r=r, warm=False)
    evaluator.update(policy)
    return evaluator


class _Plan(NamedTuple):
    operator: Any
    #: The pattern of sparse factors, or ``None`` for dense ones.
    pattern: SparseLU | None
    #: The cost of factoring in passes over ``P``, or 0 where it is best done at every step.
    patience: float


@once_per_mdp
def _plan(mdp: MDP) -> _Plan | None:
    """Go by the transitions' pattern, not by how they are stored. ``None`` means no factors."""
    (S, A), P = mdp.shape, mdp.transitions
    entries = P.nnz if mdp.is_sparse else np.count_nonzero(P)
    if S <= _ALWAYS_DENSE or entries > _SPARSE_DENSITY * S * A * S:
        operator = DenseOperator(read_only(mdp.dense_P().reshape(S * A, S)))
        return _Plan(operator, None, (S > _ALWAYS_FACTOR) * _dense_cost(S) / (S * S * (A + 2)))
    links = state_graph(P := sparse.csr_array(P))
    if S <= MAX_FACTORED:
        return _sparse_plan(P, plan_sparse(links, pivot_order(links), S**2))
    limit = _BAND_OPERATIONS * min(max(mdp.horizon, 15), 160)
    order = narrow_pivot_order(links, min(math.sqrt(limit / S), _MAX_BAND_ENTRIES / S))
    elimination = None if order is None else plan_sparse(links, order, limit)
    return _sparse_plan(P, elimination) if elimination else None


def _sparse_plan(P: Any, elimination: tuple[SparseLU, Any, int] | None) -> _Plan:
    """With no sparse elimination, sparse transitions fill dense factors."""
    S = P.shape[1]
    pattern, slot, cost = elimination or (None, lambda s, to: s * S + to, _dense_cost(S) / 6)
    patience = cost / (P.nnz + (len(pattern.columns) if pattern else S**2 / 6))
    states = np.arange(S)
    sources = states.repeat(np.diff(P.indptr[:: P.shape[0] // S]))
    starts, successors, places, diagonal = (
        part.astype(np.uint32)
        for part in (P.indptr, P.indices, slot(sources, P.indices), slot(states, states))
    )
    operator = SparseOperator(starts, successors, P.data.copy(), places, diagonal)
    return _Plan(operator, pattern, patience if patience > 2 else 0.0)


def _dense_cost(S: int) -> float:
    """Of factoring, in rough units of one vectorized multiply-add; a sparse one costs six."""
    return S**3 / 6 + 25 * S**2 / 2 * min(1, 32 / S)
