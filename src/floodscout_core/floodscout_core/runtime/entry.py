"""The start of a node's process, before anything slow is imported."""

import importlib
import os

from floodscout_core.runtime.signals import on_signals


def start_node(module: str, name: str) -> int:
    """Run the node class `name` of `module`. Returns the exit status."""
    # Starting can take longer than a launch waits, and leaves nothing to save.
    on_signals(lambda: os._exit(0))
    node = getattr(importlib.import_module(module), name)
    return int(importlib.import_module("floodscout_core.ros.node").run_node(node))
