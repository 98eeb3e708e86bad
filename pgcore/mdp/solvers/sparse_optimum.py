"""Optimal values of a sparse MDP, by modified policy iteration."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from pgcore.mdp.solvers.sweeps import improve, pick
from pgcore.mdp.solvers.system import MAX_FACTORED, ROUNDING, System, csr_parts, state_graph
from pgcore.numerics.inputs import Array, Indices
from pgcore.numerics.jit import kernel

# How many turns may pass without tenfold progress before a policy is evaluated in full.
_PATIENCE = 8


def solve_sparse(matrix: Any, rewards: Array, gamma: float) -> tuple[Array, Array]:
    """The optimal ``v``, and ``gamma P v``. A reward of ``-inf`` marks an unavailable action.

    Each turn evaluates the policy in part, then makes a greedy pass in place. It ends only when a
    pass over every action of every state finds nothing but rounding to change.
    """
    (S, A), P, r = rewards.shape, csr_parts(matrix), rewards.ravel()
    order: Indices = np.arange(S, dtype=np.uint32)
    small = S <= MAX_FACTORED
    scattered = not small and _is_scattered(matrix)
    rows, room = _best_paid(P[0], rewards)
    system = System(P, r, rows, gamma, room, order)
    # From below the optimal values, every pass and sweep moves towards them.
    v = np.full(S, pick(r, rows).min() / (1 - gamma))
    earlier, lead, future = v.copy(), np.zeros(S), np.empty(S * A)
    change, top, switched, slack = float(np.ptp(pick(r, rows))), 0.0, S, ROUNDING
    turn, progress_turn, progress, after_full = 0, 0, np.inf, np.inf
    while True:
        if full := turn - progress_turn >= _PATIENCE:
            v, progress_turn = system.solve(v, exact=small), turn
        elif small and change < 1e-6 * top and not system.mixes:
            v = system.polish(v)
        else:
            # The more choices have just switched, the less this policy's values are worth.
            reduction = min(0.05, switched / S) * (3 if system.mixes else 1)
            v = system.relax(v, change * reduction, patient=not switched)

        # The states' own numbering may not carry values far: keep neighbours close together.
        if turn == (3 if scattered and not system.mixes else 4 * _PATIENCE):
            order = reverse_cuthill_mckee(state_graph(matrix)).astype(np.uint32)
        states = order = order[::-1].copy()
        if system.mixes and switched and not full:  # revisit only the close calls, for now
            lead -= np.ptp(v - earlier) / 2
            states, earlier = (lead <= 0).nonzero()[0].astype(np.uint32), v.copy()
        top = max(v.max(), -v.min())
        floor = 0.0 if small else slack * top
        change, moved, switched = improve(P, r, gamma, states, slack, floor, v, rows, lead, future)
        if len(states) == S and (not moved or (full and not switched)):
            return v, future.reshape(S, A)

        if full:
            noise = 16 * ROUNDING / (1 - gamma)
            if after_full <= change <= noise * top:  # rounding is making ties alternate
                slack = min(2 * slack, noise)
            after_full = change
        if not small and progress / 10 <= change <= 64 * ROUNDING * top and not system.mixes:
            slack = max(slack, min(2 * slack, 4 * ROUNDING))  # long paths gather more rounding
        if change < progress / 10:
            progress, progress_turn = change, turn
        # Without extrapolation the values only rise, so that the turns must converge.
        mixes, turn = system.mixes if turn < 6 * _PATIENCE else False, turn + 1
        upheaval = turn == 1 and system.distance_to(rows) > 0.5
        if not upheaval:
            system.choose(P, r, rows)
        if upheaval or system.is_disordered:
            system = System(P, r, rows, gamma, room, (-v).argsort().astype(np.uint32))
        system.mixes = mixes


def _is_scattered(P: Any) -> bool:
    """Whether a transition typically leads to a state with a distant number, judged from a few."""
    rows = np.arange(0, P.shape[0], P.shape[0] // 32 | 1)
    return bool(np.abs(P.indices[P.indptr[rows]] / P.shape[1] - rows / P.shape[0]).mean() > 0.15)


@kernel
def _best_paid(starts: Indices, r: Array) -> tuple[Indices, Indices]:
    """Each state's best-paid row, and the length of its longest available one."""
    S, A = r.shape
    rows, room = np.empty(S, np.uint32), np.zeros(S, np.uint32)
    for s in range(S):
        best, choice, longest = -np.inf, 0, 0
        for a in range(A):
            choice, best = a if r[s, a] > best else choice, max(best, r[s, a])
            if r[s, a] > -np.inf:
                longest = max(longest, starts[s * A + a + 1] - starts[s * A + a])
        rows[s], room[s] = s * A + choice, longest
    return rows, room
