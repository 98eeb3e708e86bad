"""Time pgcore beside its peers on the same work, and print the rows as a Markdown table."""

import atexit
import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that JAX's LAPACK calls use)
from threadpoolctl import ThreadpoolController

ROUNDS = 4
# A turn repeats its side for this many seconds, which outlasts the last side's idling threads.
TURN = 0.15
# A case whose round takes more seconds than this gets two rounds.
PATIENCE = 1.5
# A peer this far behind the best one is not timed again.
HOPELESS = 3
_ONE_THREAD = ", one BLAS thread"
_POOLS = ThreadpoolController()
_MISSES: list[str] = []


def heading(title: str, unit: str) -> None:
    print(f"\n### {title}\n")
    print(f"| Case | pgcore, {unit} | Fastest peer, {unit} | Ratio | Peer | First call, s |")
    print("|---|--:|--:|--:|---|--:|", flush=True)


def compare(
    case: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    *,
    scale: float = 1.0,
    agree: Callable[[Any, Any], None] | None = None,
    core: Any = None,
) -> float:
    """Print one row and return the ratio of the fastest peer's time to ours.

    Each side must return finished values (block on JAX's). The first calls compile, and are
    reported apart, ours and then the peers' longest. They must agree to 1e-9 unless ``agree`` says
    how to compare them. The sides then take turns, and each keeps its best time, multiplied by
    ``scale``. Each peer is also tried with one BLAS thread; pgcore runs as installed. If the
    ratio is under 2, a last table shows the time of ``core``, which comes from ``cores.py``.
    """
    peers = {**{name + _ONE_THREAD: _on_one_thread(peer) for name, peer in peers.items()}, **peers}
    sides = {"pgcore": ours, **peers}
    first = {name: _timed(side) for name, side in sides.items()}
    for name in peers:
        (agree or _same_values)(first["pgcore"][1], first[name][1])
    best = dict.fromkeys(sides, math.inf)
    for turn in range(ROUNDS):
        fastest = min(best[name] for name in peers)
        if turn > 1 and sum(best.values()) > PATIENCE:
            break
        for name, side in sides.items():
            if turn == 0 or name == "pgcore" or best[name] < HOPELESS * fastest:
                best[name] = min(best[name], _best_of_a_turn(lambda side=side: _timed(side)[0]))
    peer = min(peers, key=best.__getitem__)
    ratio = best[peer] / best["pgcore"]
    times = " | ".join(f"{float(f'{best[name] * scale:.3g}'):,g}" for name in ("pgcore", peer))
    shown = f"{ratio:.1f}" if ratio >= 2 else f"**{math.floor(ratio * 10) / 10}**"
    if ratio < 2 and core:
        alone = min(_best_of_a_turn(partial(core.seconds, ours)) for _ in range(ROUNDS))
        share, ceiling = alone / best["pgcore"], best[peer] / alone
        _MISSES.append(f"| {case} | {shown} | {core.work} | {share:.0%} | {ceiling:.1f} |")
    starts = f"{first['pgcore'][0]:.2f} / {max(first[name][0] for name in peers):.2f}"
    peer = peer.removesuffix(_ONE_THREAD)
    print(f"| {case} | {times} | {shown} | {peer} | {starts} |", flush=True)
    return ratio


@atexit.register
def _explain_misses() -> None:
    if _MISSES:
        print("\n| Case | Ratio | Core | Its share of our time | Ratio of the core alone |")
        print("|---|--:|---|--:|--:|", *_MISSES, sep="\n")


def repeated(side: Callable[[], Any], times: int) -> Callable[[], Any]:
    """Several calls as one, for a side that is too quick to time alone."""

    def calls() -> Any:
        for _ in range(times):
            result = side()
        return result

    return calls


def _on_one_thread(side: Callable[[], Any]) -> Callable[[], Any]:
    def limited() -> Any:
        with _POOLS.limit(limits=1, user_api="blas"):
            return side()

    return limited


def _best_of_a_turn(seconds: Callable[[], float]) -> float:
    end, best = time.perf_counter() + TURN, seconds()
    while time.perf_counter() < end:
        best = min(best, seconds())
    return best


def _timed(side: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = side()
    return time.perf_counter() - start, result


def _same_values(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
