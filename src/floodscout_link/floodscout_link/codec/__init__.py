"""The lossless coder of a run of cells. docs/wire.md describes it."""
