"""The baselines of ``functions.py``: what a reader would write in place of each function."""

import csv

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse, special
from scipy.linalg import lu_factor, lu_solve
from scipy.optimize import brentq
from scipy.sparse.linalg import bicgstab, splu

import pgcore as pg

jax.config.update("jax_enable_x64", True)


def project(z):
    levels = (np.cumsum(-np.sort(-z), axis=1) - 1) / np.arange(1, z.shape[1] + 1)
    return np.maximum(z - levels.max(axis=1, keepdims=True), 0)


def solver(mdp, policy):
    """``solve(b, transposed)`` for ``I - gamma P_policy``, by the method that suits its pattern."""
    S, A = mdp.shape
    if not mdp.is_sparse:
        factors = lu_factor(
            np.eye(S) - mdp.gamma * (policy[:, None] @ mdp.P)[:, 0], check_finite=False
        )
        return lambda b, transposed: lu_solve(factors, b, transposed, check_finite=False)
    mix = sparse.csr_array((policy.ravel(), np.arange(S * A), np.arange(0, S * A + 1, A)))
    matrix = sparse.eye_array(S, format="csr") - mdp.gamma * (mix @ mdp.P)
    if np.abs(matrix.indices[: matrix.indptr[1]]).max() <= np.sqrt(S):  # a grid
        options = {"SymmetricMode": True}
        factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0, relax=1, panel_size=4, options=options)
        return lambda b, transposed: factors.solve(b, "NT"[transposed])
    guess = np.random.default_rng(0).random(S) / S  # from zero it breaks down
    return lambda b, transposed: bicgstab(matrix.T if transposed else matrix, b, guess, rtol=1e-14)[
        0
    ]


def back_up(mdp, v):
    return mdp.r + mdp.gamma * (mdp.transitions @ v).reshape(mdp.shape)


def evaluate(mdp, policy):
    return back_up(mdp, solver(mdp, policy)((policy * mdp.r).sum(1), False))


def visitation(mdp, policy, start=None):
    return solver(mdp, policy)((1 - mdp.gamma) * (mdp.rho if start is None else start), True)


def gap(mdp, policy):
    return mdp.rho @ (pg.solve(mdp).v - solver(mdp, policy)((policy * mdp.r).sum(1), False))


def pair_visitation(mdp, policy):
    nu = np.full(mdp.r.size, 1 / mdp.r.size)
    later = visitation(mdp, policy, mdp.transitions.T @ nu)
    return (1 - mdp.gamma) * nu[0] + mdp.gamma * later[:, None] * policy


def values_and_visits(mdp, policy):
    solve = solver(mdp, policy)
    v = solve((policy * mdp.r).sum(1), False)
    return v[:, None], back_up(mdp, v), solve(np.full(len(v), 1 / len(v)), True)[:, None]


def direct_gradient(mdp, policy):
    _, q, visits = values_and_visits(mdp, policy)
    return visits * q


def softmax_gradient(mdp, theta):
    v, q, visits = values_and_visits(mdp, policy := special.softmax(theta, 1))
    return visits * policy * (q - v)


def ascend(mdp, steps, eta):
    theta = np.zeros(mdp.shape)
    for _ in range(steps):
        v, q, visits = values_and_visits(mdp, special.softmax(theta, 1))
        theta = theta + eta * (1 - mdp.gamma) * visits * (q - v)
    return theta


def _visits(P, gamma, policy):
    matrix = jnp.eye(len(P)) - gamma * jnp.einsum("sa,sat->ts", policy, P)
    return jnp.linalg.solve(matrix, jnp.full(len(P), 1 / len(P)))


def _value(policy, P, r, gamma):
    return _visits(P, gamma, policy) @ (policy * r).sum(1)


def _fisher(theta, P, r, gamma):
    policy = jax.nn.softmax(theta)
    weights = ((1 - gamma) * _visits(P, gamma, policy)[:, None] * policy).ravel()
    scores = jax.jacfwd(jax.nn.log_softmax)(theta).reshape(r.size, r.size)
    return (scores.T * weights) @ scores


def _jitted(function):
    def bind(mdp, at):
        compiled, given = jax.jit(function), [*map(jnp.asarray, (at, mdp.P, mdp.r, mdp.gamma))]
        return lambda: np.asarray(compiled(*given)).reshape(at.size, at.size)

    return bind


fisher = _jitted(_fisher)
direct_hessian = _jitted(jax.hessian(_value))
softmax_hessian = _jitted(jax.hessian(lambda theta, *mdp: _value(jax.nn.softmax(theta), *mdp)))


def fit_in_ball(x, y, radius):
    values, vectors = np.linalg.eigh(x.T @ x)
    b = y @ x @ vectors

    def excess(multiplier):
        return np.linalg.norm(b / (values + multiplier)) - radius

    multiplier = brentq(excess, 0, np.linalg.norm(b) / radius, xtol=1e-14) if excess(0) > 0 else 0
    return vectors @ (b / (values + multiplier))


def leverages(x, nu):
    return np.vecdot(x @ np.linalg.inv((x.T * nu) @ x), x)


def optimal_design(x, tolerance):
    """The multiplicative algorithm, whose design is not sparse."""
    nu, d = np.full(len(x), 1 / len(x)), x.shape[1]
    while (leverage := leverages(x, nu)).max() > (1 + tolerance) * d:
        nu *= leverage / d
    return nu


def fit_and_improve(method, mdp, x, radius, steps):
    policy, fitted, root = mdp.uniform_policy(), np.zeros(mdp.shape), np.ones(mdp.r.size)
    eta = steps**-0.5 if "conservative" in method else 1
    for _ in range(steps):
        _, q, visits = values_and_visits(mdp, policy)
        if eta < 1:
            root = np.sqrt(visits).repeat(mdp.n_actions)
        y = back_up(mdp, fitted.max(axis=1)) if "value" in method else q
        fitted = (x @ fit_in_ball(root[:, None] * x, root * y.ravel(), radius)).reshape(mdp.shape)
        policy = (1 - eta) * policy + eta * np.eye(mdp.n_actions)[fitted.argmax(axis=1)]
    return mdp.rho @ values_and_visits(mdp, policy)[0][:, 0]


def sampler(mdp, policy, count, *, advantage):
    """Algorithms 1 and 3, with all the walks stepped together by inverse transforms."""
    (S, A), rewards = mdp.shape, mdp.r.ravel()
    moves, choices = (table.cumsum() for table in (mdp.transitions, policy))
    rng = np.random.default_rng(0)

    def act(s):
        return choices.searchsorted(s + rng.random(len(s))).clip(s * A, s * A + A - 1)

    def walk(pairs):
        alive, sums = np.arange(count), rewards[pairs]
        while (alive := alive[rng.random(len(alive)) < mdp.gamma]).size:
            pairs[alive] = act(moves.searchsorted(pairs[alive] + rng.random(len(alive))) % S)
            sums[alive] += rewards[pairs[alive]]
        return pairs, sums

    def sample():
        pairs = walk(rng.integers(S * A, size=count))[0]
        if not advantage:
            return walk(pairs)[1]
        tails = rng.random(count) < 0.5
        return (2 - 4 * tails) * walk(np.where(tails, act(pairs // A), pairs))[1]

    return sample


def write_csv(path, mdp):
    P = sparse.coo_array(mdp.transitions)
    columns = *np.divmod(P.row, mdp.n_actions), P.col, P.data, mdp.r.ravel()[P.row]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["state", "action", "next_state", "probability", "reward"])
        writer.writerows(zip(*(column.tolist() for column in columns), strict=True))


def read_csv(path):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    (s, a, to), (p, r) = table[:, :3].T.astype(int), table[:, 3:].T
    S, A = s.max() + 1, a.max() + 1
    P = sparse.csr_array((p, (s * A + a, to)), (S * A, S))
    return pg.MDP(P, np.bincount(s * A + a, p * r).reshape(S, A), 0.9).r
