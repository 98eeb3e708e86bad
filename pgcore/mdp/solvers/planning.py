"""Choose how an MDP's policies are evaluated, by the pattern of its transitions."""

import math
from typing import Any, TypeAlias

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
from pgcore.numerics.sparse_elimination import is_wide, plan_sparse

AnyEvaluator: TypeAlias = Evaluator | WarmEvaluator | LargeEvaluator

_ALWAYS_DENSE = 12
_SPARSE_DENSITY = 0.2
# Up to this size, factoring at every step costs no more than checking a guess.
_ALWAYS_FACTOR = 6
# From this size on, a dense chain that mixes quickly is cheaper to iterate from nothing.
_WORTH_ITERATING = 100
# A large MDP is factored if its band would take no more: any chain, or a grid of 20,000 states.
_MAX_BAND_OPERATIONS = 4 * 10**8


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


@once_per_mdp
def _plan(mdp: MDP) -> tuple[Any, Any, float] | None:
    """Choose the operator and the factors by the transitions' pattern, not by how they are stored.

    The last result is the cost of factoring in passes over ``P``, or 0 where it is best done at
    every step. Other costs are in rough units of one vectorized multiply-add.
    """
    S, A = mdp.shape
    P = mdp.transitions
    entries = P.nnz if mdp.is_sparse else np.count_nonzero(P)
    dense_cost = S**3 / 6 + 25 * S**2 / 2 * min(1, 32 / S)
    if S <= _ALWAYS_DENSE or entries > _SPARSE_DENSITY * S * A * S:
        operator: Any = DenseOperator(read_only(mdp.dense_P().reshape(S * A, S)))
        return operator, None, 0.0 if S <= _ALWAYS_FACTOR else dense_cost / (S * S * (A + 2))
    P = sparse.csr_array(P)
    links, large = state_graph(P), S > MAX_FACTORED
    if large and is_wide(links, math.sqrt(_MAX_BAND_OPERATIONS / S)):
        return None
    states = np.arange(S)
    sources = states.repeat(np.diff(links.indptr))
    if plan := plan_sparse(links, max_operations=_MAX_BAND_OPERATIONS if large else S**2):
        factors, slot, operations = plan
        factor_cost, solve_cost = float(operations), float(len(factors.columns))
    elif large:
        return None
    else:
        factors, slot = None, lambda row, column: row * S + column
        factor_cost, solve_cost = dense_cost / 6, S**2 / 6
    patience = factor_cost / (entries + solve_cost)
    starts, successors, places, diagonal = (
        part.astype(np.uint32)
        for part in (P.indptr, P.indices, slot(sources, P.indices), slot(states, states))
    )
    operator = SparseOperator(starts, successors, P.data.copy(), places, diagonal)
    return operator, factors, patience if patience > 2 else 0.0
