"""Reports as text and as pictures."""

import io
from typing import Any


def markdown_table(rows: list[dict[str, Any]], *, aligned: bool = True) -> str:
    """From rows with the same keys."""
    lines = [list(rows[0]), *(["" if v is None else str(v) for v in row.values()] for row in rows)]
    widths = [max(map(len, column)) if aligned else 3 for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def png(figure: Any) -> bytes:
    """Of a Matplotlib figure."""
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()
