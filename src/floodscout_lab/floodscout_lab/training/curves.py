"""How a run went: `curves.csv` and `curves.png`."""

import io
import math
from pathlib import Path

from matplotlib.figure import Figure

from floodscout_core.errors import InputError
from floodscout_core.storage.files import write_whole
from floodscout_core.storage.table_file import read_table

_COLUMNS = ("step", "loss", "val_score")
_STEPS_A_POINT = 10


class Curves:
    """A run that resumes at `step` takes up the points until then."""

    def __init__(self, folder: Path, step: int) -> None:
        self._path = folder / "curves.csv"
        self._losses: list[float] = []
        self.points: list[tuple[int, float, float]] = []
        for line, row in read_table(self._path, _COLUMNS) if step and self._path.exists() else []:
            try:
                loss, score = (float(row[name] or "nan") for name in ("loss", "valscore"))
                point = int(row["step"]), loss, score
            except ValueError as error:
                raise InputError(
                    f"{self._path}, line {line} was changed: delete the file"
                ) from error
            if point[0] <= step:
                self.points.append(point)

    @property
    def scores(self) -> list[float]:
        return [score for _, _, score in self.points if not math.isnan(score)]

    def add(self, step: int, loss: float = math.nan, score: float = math.nan) -> None:
        self._losses += [] if math.isnan(loss) else [loss]
        if step % _STEPS_A_POINT == 0 or not math.isnan(score):
            mean = sum(self._losses) / len(self._losses) if self._losses else math.nan
            self.points.append((step, mean, score))
            self._losses = []

    def write(self, score_name: str) -> None:
        rows = [",".join(f"{v:.8g}".replace("nan", "") for v in point) for point in self.points]
        write_whole(self._path, "\n".join([",".join(_COLUMNS), *rows, ""]).encode())
        titles = ["training loss", *([f"{score_name} on val"] if self.scores else [])]
        figure = Figure(figsize=(5 * len(titles), 3.5), layout="constrained")
        for column, title in enumerate(titles, 1):
            points = [point for point in self.points if not math.isnan(point[column])]
            axes = figure.add_subplot(1, len(titles), column, title=title, xlabel="step")
            axes.plot([p[0] for p in points], [p[column] for p in points], marker=".")
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
        write_whole(self._path.with_suffix(".png"), picture.getvalue())
