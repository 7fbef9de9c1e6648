"""The engine alone: a quarter of the tiles against the tuned dense pass."""

import time
from typing import Any

import numpy as np
from tqdm import tqdm

from ttr_segmentation.engine.program import Program
from ttr_segmentation.engine.sparse import DenseEngine, SparseEngine

_WARM_UP_ROUNDS = 3


def time_engine(
    program: Program, *, size: tuple[int, int], tile_px: int, rounds: int
) -> dict[str, Any]:
    """Each round draws other tiles. Both times run from pixels to logits in the host's memory."""
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (*size[::-1], 3), np.uint8)
    dense, engine = DenseEngine(program), SparseEngine(program, size=size, tile_px=tile_px)
    engine.run(image)
    tiles = engine.grid[0] * engine.grid[1]
    count, times = -(-tiles // 4), []
    for _ in tqdm(range(_WARM_UP_ROUNDS + rounds), "engine", leave=False):
        active = rng.permutation(tiles).reshape(engine.grid) < count
        start = time.perf_counter()
        dense.logits(image)
        middle = time.perf_counter()
        engine.run(image, active)
        engine.tile_logits(active)
        times.append((middle - start, time.perf_counter() - middle))
    dense_ms, sparse_ms = (1e3 * np.mean(times[_WARM_UP_ROUNDS:], 0)).tolist()
    return {
        "tiles": f"{count} of {tiles}",
        "dense_ms": round(dense_ms, 1),
        "sparse_ms": round(sparse_ms, 1),
        "speed_up": round(dense_ms / sparse_ms, 2),
        "caches_mb": round(engine.memory_bytes / 1e6),
    }
