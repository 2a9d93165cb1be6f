"""The few figures that answer "how good, and how sure", for the report and the terminal."""

from dataclasses import dataclass

from core.learning.results import ClassResult, Estimate

NOT_MEASURED = "n/a"


@dataclass(frozen=True)
class Figure:
    name: str
    estimate: Estimate | None
    remark: str = ""

    @property
    def text(self) -> str:
        if (it := self.estimate) is None:
            return NOT_MEASURED
        return f"{it.value:.2f} ({it.low:.2f} to {it.high:.2f})"


def headline(result: ClassResult) -> list[Figure]:
    found, classes = result.ensemble, len(result.target.classes)
    floor = "" if found.floor is None else f"always guessing the commonest class: {found.floor:.2f}"
    return [
        Figure("balanced accuracy", found.balanced_accuracy, f"chance: {1 / classes:.2f}"),
        Figure("AUC", found.auc, "chance: 0.50"),
        Figure("accuracy", found.accuracy, floor),
    ]
