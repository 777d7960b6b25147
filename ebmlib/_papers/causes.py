"""Why a cell differs from the printed number, as far as we know."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .cells import Cell, Settings


@dataclass(frozen=True)
class Cause:
    """Each control changes one thing. The cause is `shown` if the runs of one meet the paper."""

    text: str
    controls: Sequence[Settings] = ()
    is_derivable: bool = True


_BOUNDED: Settings = {"method": "ws-ebm", "wake": "bounded", "wake_steps": 0}  # a softplus alone
_LONGER: Settings = {"iters": 5000}  # the default of the authors' code on permuted MNIST
_UNTESTED = Cause("No control has been run.")
_NO_PENALTY = Cause(
    "The paper does not say how this method runs without boundaries, and in the authors' public "
    "code its penalty has no gradient.",
    is_derivable=False,
)
_STRENGTH = "The paper prints no strength. Ours is the best on validation data."
_FITS_A_NEIGHBOUR = (
    f"{_STRENGTH} The printed number fits its neighbour in the search. That need not be the "
    "authors' value."
)
_MISPRINT = (
    "The loss is misprinted, and we use LeCun's form, which is tested against worked values."
)
_LWF_ON_CIFAR100 = Cause(
    "The authors' public code cannot train LwF. Ours comes near their numbers for five, twenty and "
    "fifty tasks, and the one that they print for ten lies below their own for twenty. "
    "Distilling over the old classes alone nears the printed number, but keeps only the "
    "last task, as the plain classifier does.",
    [{"distil_over": "old"}],
)
_MARGIN_ON_CIFAR100 = Cause(
    f"{_MISPRINT} It learns each task as well as the log loss, and then forgets more, with a "
    "random negative too. "
    "On CIFAR-100 the first author's 2022 code ignores the choice of loss and trains Table 1's "
    "EBM, so that is the second control. That code need not be the one behind the table.",
    [{"negatives": "one-batch"}, {"loss": "likelihood", "negatives": "one-frequency"}],
)
_WAKE = Cause(
    "The method is our reconstruction, and the supplement does not say whether an iteration is a "
    "step or a cycle. We count cycles. The sleep loss is ruled out by its worked values.",
    [{"iters": 2000}],
)
_WAKE_ON_CIFAR10 = replace(
    _WAKE,
    text="The method is our reconstruction, and counts an iteration as a cycle. Training that long "
    "forgets far more. Counting steps fits one loss of the four, so that fit may be chance.",
)
_WAKE_ON_CIFAR100 = replace(_WAKE, controls=[{"iters": 5000}])
_CAUSES = {
    ("table1", "CLS", "permuted-mnist"): Cause(
        "The printed number fits 5,000 steps a task, the default of the authors' code, and not "
        "the stated 2,000.",
        [_LONGER],
    ),
    ("table1", "EWC", "permuted-mnist"): Cause(
        f"{_STRENGTH} Its neighbour in the search closes only part of the gap. Like the "
        "classifier's, the printed number fits 5,000 steps a task.",
        [{"strength": 10}, _LONGER],
    ),
    ("table1", "Online", "permuted-mnist"): Cause(
        f"{_FITS_A_NEIGHBOUR} The 5,000 steps that fit the classifier go a little too far.",
        [{"strength": 1}, _LONGER],
    ),
    ("table1", "SI", "permuted-mnist"): Cause(_FITS_A_NEIGHBOUR, [{"strength": 0.1}]),
    ("table1", "LwF", "permuted-mnist"): Cause(
        "Like the classifier's, the printed number fits 5,000 steps a task. The authors have since "
        "halved it, which that schedule does not explain, and their public code cannot train LwF.",
        [_LONGER],
    ),
    ("table1", "BGD", "permuted-mnist"): Cause(
        "The labels trick closes about half of the gap. The update and the initial deviation "
        "match the code of BGD's authors. That code also standardises the pixels, uses "
        "Xavier initialisation and makes 10 passes a task; we have not run that.",
        [{"negatives": "all-batch"}],
    ),
    ("table1", "LwF", "cifar100"): _LWF_ON_CIFAR100,
    ("table6", "LwF", "cifar100, 10 tasks"): _LWF_ON_CIFAR100,
    ("table6", "EBM", "cifar100, 50 tasks"): Cause(
        "It tells each task's two classes apart, but the first tasks' labels win on later images. "
        "Sharing Table 1's 50,000 steps among the fifty tasks changes little. The authors' public "
        "code splits CIFAR-100 into ten tasks only, so it does not show how they ran fifty.",
        [{"iters": 1000}],
    ),
    ("table4", "CLS", "cifar100"): Cause(
        "Ours keeps part of the task before the last, which alone is worth more than the gap. The "
        "ramp and the steps follow the authors' code. We have not tested what decides that part."
    ),
    ("table4", "Online", "split-mnist"): _NO_PENALTY,
    ("table4", "Online", "permuted-mnist"): _NO_PENALTY,
    ("table4", "Online", "cifar10"): Cause(
        "Our penalty has a borrowed strength, and keeps the last task from being learned well. In "
        "the authors' public code it has no gradient, so the control is the plain classifier. "
        "That does not fit their MNIST numbers, so the code need not be the one behind the table.",
        [{"method": "cls"}],
    ),
    ("table4", "SI", "split-mnist"): _NO_PENALTY,
    ("table4", "SI", "permuted-mnist"): _NO_PENALTY,
    ("table4", "BGD", "split-mnist"): Cause(
        "The paper prints no initial deviation. Ours is the best on validation data, and the "
        "control takes the one that BGD's authors publish.",
        [{"initial_std": 0.017}],
    ),
    ("table4", "EBM", "split-mnist"): Cause(
        "The network that the paper describes scores far lower still. Ours follows the authors' "
        "code, with its scripts' 10 passes a task. That code's default of 50 does not close the "
        "gap.",
        [{"iters": 5 * 870}],
    ),
    ("table4", "EBM", "permuted-mnist"): Cause(
        "The network, the ramp, the steps and the negatives match the authors' code. That code "
        "defaults to 50 passes a task, where its scripts give 10; we have not run that."
    ),
    ("margin-losses", "EBM, square-exponential", "split-mnist"): Cause(
        "The printed number and its error are exactly the hinge loss's, so they seem to have been "
        "copied by mistake. Our loss is ruled out by its worked values.",
        [{"loss": "hinge"}],
    ),
    ("margin-losses", "EBM, square-square", "permuted-mnist"): Cause(
        "The loss is misprinted, and we use LeCun's form, which comes near the paper on split "
        "MNIST. The first author's code takes a random negative, which closes part of the gap. "
        "A softplus, to keep the energy above zero as the supplement assumes, widens it: on each "
        "seed, one late task is then never learned.",
        [{"negatives": "one-batch"}, _BOUNDED],
    ),
    ("margin-losses", "EBM, log", "permuted-mnist"): Cause(
        "With a random negative, as in the first author's code, this loss is Table 1's, whose "
        "printed number we reproduce. That choice of negative does not explain the gap, and the "
        "5,000 steps that fit some of Table 1's baselines overshoot it.",
        [{"negatives": "one-batch"}, _LONGER],
    ),
    ("margin-losses", "EBM, square-square", "cifar100"): _MARGIN_ON_CIFAR100,
    ("margin-losses", "EBM, square-exponential", "cifar100"): _MARGIN_ON_CIFAR100,
    ("margin-losses", "EBM, square-exponential", "permuted-mnist"): Cause(
        f"{_MISPRINT} The first author's code takes a random negative.",
        [{"negatives": "one-batch"}],
    ),
    ("margin-losses", "EBM, square-exponential", "cifar10"): Cause(
        f"{_MISPRINT} It learns each task as well as the other three losses, and then forgets "
        "more. A task has two labels, so the choice of negative cannot matter. The first author's "
        "code has a gamma of 2.2, where the supplement prints 2.3. That changes little.",
        [{"gamma": 2.2}],
    ),
    ("margin-losses", "WS-EBM, square-exponential", "permuted-mnist"): Cause(
        f"{_WAKE.text} Counting steps fits this cell but not the other three losses here, so the "
        "fit may be chance.",
        _WAKE.controls,
    ),
}


def cause_of(cell: Cell) -> Cause:
    wake = {"cifar10": _WAKE_ON_CIFAR10, "cifar100": _WAKE_ON_CIFAR100}.get(cell.column, _WAKE)
    usual = wake if cell.row.startswith("WS-EBM") else _UNTESTED
    return _CAUSES.get((cell.experiment, cell.row, cell.column), usual)
