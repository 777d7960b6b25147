"""What the papers say that their figures show, as comparisons between stored runs."""

from collections.abc import Iterable

import numpy as np

from ebmlib._experiments import measures
from ebmlib._experiments.store import Store
from ebmlib._reproduction.claims import WordClaim
from ebmlib._reproduction.experiments import entries
from ebmlib._reproduction.results import Gap, Measure, stored


def figure_claims(store: Store) -> list[WordClaim]:
    def gaps(
        experiment: str,
        pairs: Iterable[tuple[str, str]],
        measure: Measure | None = None,
        columns: tuple[str, ...] = (),
    ) -> list[Gap | None]:
        """In every column that has both rows, the first one's measure less the second's."""
        found = {(entry.row, entry.column): entry for entry in entries(experiment, "cpu")}
        return [
            Gap.between(stored(entry, store), stored(found[lower, column], store), measure)
            for higher, lower in pairs
            for (row, column), entry in found.items()
            if row == higher and (not columns or column in columns)
        ]

    above_ebm = [("CLS", "EBM"), ("CLS*", "EBM")]
    plain, wake_sleep = "EBM, 60 steps", "WS-EBM, 60 steps"
    sizes = [(f"EBM, {size}", f"CLS, {size}") for size in ("small", "medium", "large")]
    claims = {
        "Figure 2: the EBM's energies keep their diagonal": gaps(
            "analyses", [("EBM", "CLS")], measures.diagonal_share, ("permuted-mnist",)
        ),
        "Figure 3: it favours the last task less": gaps(
            "split-mnist", [("CLS", "EBM")], measures.share_of_last_task
        ),
        "Figure 4: it forgets less than CLS and CLS*": gaps(
            "analyses", above_ebm, lambda record: record.forgetting or 0
        ),
        "Figure 5: its confusion matrix is more diagonal": gaps("analyses", [("EBM", "CLS")]),
        "Figure 6: it memorises more random images": gaps("capacity", sizes),
        "Appendix A.3: it memorises more of CIFAR-10": gaps("capacity", [("EBM", "CLS")]),
        "Figure 7: its Fisher is sparser": gaps(
            "fisher", above_ebm, lambda record: float(np.mean(measures.fisher_shares(record)))
        ),
        "Section 5.1.6: its steps interfere least": gaps(
            "interference",
            above_ebm,
            lambda record: float(measures.interference(record).mean()),
            ("split-mnist", "cifar10"),
        ),
        "Supplement, Figure 4: wake-sleep lowers the entropy": gaps(
            "entropy", [("EBM", "WS-EBM")], lambda record: record.entropy[-1]
        ),
        "Supplement, Figure 5: wake-sleep steadies the energy surface": gaps(
            "octants", [(plain, wake_sleep)], measures.surface_movement
        ),
        "Supplement, Table 4: wake-sleep is more accurate": gaps("octants", [(wake_sleep, plain)]),
        "Supplement, Table 4: it has more backward transfer": gaps(
            "octants", [(wake_sleep, plain)], lambda record: record.bwt or 0
        ),
        "Supplement, Table 4: it has less entropy": gaps(
            "octants", [(plain, wake_sleep)], lambda record: record.entropy[-1]
        ),
        "Supplement, Table 4: its task vectors are less alike": gaps(
            "octants", [(plain, wake_sleep)], lambda record: float(np.mean(record.task_cosines))
        ),
    }
    # The supplement's own gap in entropy is 0.0026.
    return [
        WordClaim(text, found, resolution=0.001 if "entropy" in text else 0)
        for text, found in claims.items()
    ]
