"""Streaming linear discriminant analysis (Hayes and Kanan, 2020), over fixed features.

It takes no gradient, so it has a learner of its own in place of the `Trainer`.
"""

from ebmlib._lda.streaming_lda import StreamingLDA
from ebmlib.methods._method import Method

METHOD = Method("gaussian", StreamingLDA, {"shrinkage": 0.01}, implies={"batch_size": 1000})
METHOD.uses_gradients = False
