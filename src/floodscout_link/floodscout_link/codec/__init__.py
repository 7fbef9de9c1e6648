"""The lossless coder of a run of cells. docs/reference/formats.md describes it."""
