"""Why a cell differs from the printed number, as far as we know."""

from dataclasses import dataclass, field

from .cells import Cell, Settings


@dataclass(frozen=True)
class Cause:
    """`control` changes one thing. The cause is `shown` if its stored runs meet the paper."""

    text: str
    control: Settings = field(default_factory=dict)
    is_derivable: bool = True


_UNTESTED = Cause("No control has been run.")
_FEATURES = Cause(
    "The paper's number rests on its authors' frozen convolutions, which our run of its recipe "
    "does not give.",
    {"convolutions": "authors"},
)
_NO_PENALTY = Cause(
    "The paper does not say how this method runs without boundaries, and in the authors' public "
    "code its penalty has no gradient.",
    is_derivable=False,
)
_GRADUAL = (
    "The network, the ramp, the steps and the negatives match the authors' code. That code "
    "defaults to 50 passes a task, where its scripts give 10."
)
_WAKE = Cause(
    "The wake loss is our reconstruction. The sleep loss is ruled out by its worked values."
)
_CAUSES = {
    ("table1", "CLS", "permuted-mnist"): Cause(
        "The printed number fits 5,000 steps a task, the default of the authors' code, and not "
        "the stated 2,000.",
        {"iters": 5000},
    ),
    ("table1", "SI", "permuted-mnist"): Cause(
        "The paper prints no strength. Ours comes from a search on a tenth of the schedule, and "
        "the printed number fits 0.1, from earlier work.",
        {"strength": 0.1},
    ),
    ("table1", "Online", "permuted-mnist"): Cause(
        "The paper prints no strength, and ours is borrowed from EWC. The update is ruled out by "
        "a test against its formula."
    ),
    ("table1", "LwF", "permuted-mnist"): Cause(
        "The authors' public code cannot train LwF, and they have since halved this number. Our "
        "loss is ruled out by a test against its formula."
    ),
    ("table1", "EBM", "cifar100"): _FEATURES,
    ("table2", "1 Neg Batch (V4)", "cifar100"): _FEATURES,
    ("table6", "EBM", "cifar100, 10 tasks"): _FEATURES,
    ("table4", "Online", "split-mnist"): _NO_PENALTY,
    ("table4", "SI", "split-mnist"): _NO_PENALTY,
    ("table4", "EBM", "split-mnist"): Cause(_GRADUAL, {"iters": 5 * 870}),
    ("table4", "EBM", "permuted-mnist"): Cause(_GRADUAL),
    ("margin-losses", "EBM, square-exponential", "split-mnist"): Cause(
        "The printed number and its error are exactly the hinge loss's, so they may have been "
        "copied by mistake. Our loss is ruled out by its worked values."
    ),
    ("margin-losses", "EBM, square-square", "permuted-mnist"): Cause(
        "The loss is misprinted, and we use LeCun's form. It matches the paper on split MNIST."
    ),
}


def cause_of(cell: Cell) -> Cause:
    usual = _WAKE if cell.row.startswith("WS-EBM") else _UNTESTED
    return _CAUSES.get((cell.experiment, cell.row, cell.column), usual)
