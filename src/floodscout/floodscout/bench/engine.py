"""The engine alone: a quarter of the tiles against the tuned dense pass."""

import time
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ttr_segmentation.engine.addresses import grid_shape
from ttr_segmentation.engine.program import Program
from ttr_segmentation.engine.sparse import SparseEngine, cut_into_tiles
from ttr_segmentation.reuse.strategy import to_tensor

_WARM_UP_ROUNDS = 3


def time_engine(
    program: Program, *, size: tuple[int, int], tile_px: int, rounds: int
) -> dict[str, Any]:
    """Each round draws other tiles. The sparse time covers choosing their pixels and the caches."""
    rng = np.random.default_rng(0)
    rows, columns = grid_shape(size[::-1], tile_px)
    image = to_tensor(rng.integers(0, 256, (1, rows * tile_px, columns * tile_px, 3), np.uint8))
    engine = SparseEngine(program, rows=rows, columns=columns, tile_px=tile_px)
    engine.run_dense(image)
    tiles, pixels = np.argwhere(np.ones((rows, columns))), cut_into_tiles(image, tile_px)
    count = -(-len(tiles) // 4)
    inside = np.ones((count, tile_px, tile_px), bool)

    def now() -> float:
        if program.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    times = []
    for _ in tqdm(range(_WARM_UP_ROUNDS + rounds), "engine", leave=False):
        chosen = np.sort(rng.choice(len(tiles), count, replace=False))
        start = now()
        program.run(image)
        middle = now()
        engine.update(tiles[chosen], pixels.index_select(0, torch.from_numpy(chosen)), inside)
        times.append((middle - start, now() - middle))
    dense_ms, sparse_ms = (1e3 * np.mean(times[_WARM_UP_ROUNDS:], 0)).tolist()
    return {
        "tiles": f"{count} of {len(tiles)}",
        "dense_ms": round(dense_ms, 1),
        "sparse_ms": round(sparse_ms, 1),
        "speed_up": round(dense_ms / sparse_ms, 2),
    }
