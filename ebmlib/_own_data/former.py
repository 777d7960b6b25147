"""An estimator that version 0.1.0 pickled, in today's form."""

from typing import Any

from .._runs.approaches import build_learner
from .fitting import Fitted

_PROGRESS = ("steps", "tasks_ended", "_task_start", "old_classes", "_last_met")


class Shell:
    """Holds the attributes of an object whose class is gone."""


class FormerFitted:
    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(old := state["learner"], Shell):
            kept = vars(old)
            learner = build_learner(
                state["spec"], kept["model"], next(kept["model"].parameters()).device
            )
            vars(learner).update({name: kept[name] for name in (*_PROGRESS, "regulariser")})
            learner.updater.state = kept["updater"].state
            state = state | {"learner": learner}
        vars(self).update(vars(Fitted(**state)))
        self.__class__ = Fitted  # type: ignore[assignment]
