import ebmlib
from ebmlib.methods import Method, Regulariser, register_method


class StayClose(Regulariser):
    """Pulls every weight, equally, towards where the last task left it."""

    def __init__(self, strength):
        super().__init__()
        self.strength = strength

    def anchors(self, learner):
        # Slots are checkpointed, and grow when classes arrive.
        return self.slots("anchor", learner.parameters, fill=None)

    def penalty(self, learner, x, features):
        if learner.tasks_ended == 0:
            return None
        pairs = zip(learner.parameters.values(), self.anchors(learner), strict=True)
        return self.strength * sum((weight - anchor).square().sum() for weight, anchor in pairs)

    def consolidate(self, learner, batches):
        for weight, anchor in zip(learner.parameters.values(), self.anchors(learner), strict=True):
            anchor.copy_(weight)


register_method(Method("stay-close", StayClose, {"strength": 0.1}, needs_boundaries=True))

if __name__ == "__main__":
    spec = ebmlib.RunSpec(benchmark="split-mnist", method="stay-close", objective="ebm", iters=50)
    print(f"{ebmlib.run(spec).accuracy:.2f}")
