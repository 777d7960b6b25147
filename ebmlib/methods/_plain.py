"""The methods with no regulariser. They differ in their network, negatives and data alone.

The `family` chooses the first two, since they depend on the benchmark: see `_config/resolve.py`.
"""

from ebmlib.methods._method import Method

# A softmax over all the labels seen, which pushes old labels down at every step.
CLASSIFIER = Method("cls")

# The papers' method: a gated network, and one negative from the batch.
EBM = Method("ebm", family="ebm")

# The upper bound: the classifier, trained on all tasks so far.
JOINT = Method("joint", needs_boundaries=True)
JOINT.keeps_data = True
