from dataclasses import replace

import pytest
from helpers import cli_json
from scipy import stats

from ebmlib import Record
from ebmlib._experiments.spec import revisions
from ebmlib._experiments.store import Store
from ebmlib._reproduction import claims
from ebmlib._reproduction.causes import cause_of
from ebmlib._reproduction.cells import cells
from ebmlib._reproduction.data_files import read_yaml
from ebmlib._reproduction.experiments import Entry
from ebmlib._reproduction.results import Gap, Result, stored
from ebmlib.book import plots, tables


def result(accuracies, **settings):
    """Made-up records: None stands for a diverged run."""
    entry = Entry("row", "split-mnist", settings, tuple(range(len(accuracies))))
    records = []
    for seed, accuracy in enumerate(accuracies):
        spec = entry.spec(seed)
        matrix = [] if accuracy is None else [[accuracy] * spec.tasks] * spec.tasks
        fields = {"accuracy_matrix": matrix, "task_il_matrix": matrix, "provenance": {}}
        fields |= {"entropy": [0] * len(matrix), "predicted_counts": [[]] * len(matrix)}
        records.append(Record(spec=spec, revisions=revisions(spec), diverged=not matrix, **fields))
    return Result(entry, records)


def permuted(accuracies):
    return result(accuracies, benchmark="permuted-mnist")


def table1_cell(row, column):
    return next(c for c in cells() if (c.table, c.row, c.column) == (1, row, column))


def test_the_task_il_mean_leaves_out_diverged_runs():
    told = result([10, None, 20])
    for index, accuracy in ((0, 80), (2, 90)):
        update = {"task_il_matrix": [[accuracy] * 5] * 5}
        told.records[index] = told.records[index].model_copy(update=update)
    assert (told.mean, told.task_il_mean) == (15, 85)
    assert result([None]).task_il_mean is None


@pytest.mark.parametrize(
    ("accuracies", "settings", "verdict"),
    [
        ([52, 52, 52], {}, "reproduced"),
        ([52.1, 52.1, 52.1], {}, "differs"),
        ([50, 53, 56], {}, "reproduced"),  # 3 points off, but the standard error is 1.73
        ([51, 54, 57], {}, "differs"),
        ([54, 54], {}, "consistent"),
        ([45.9], {}, "differs"),
        ([50, 50, None], {}, "consistent"),
        ([50, 50, 50], {"iters": 1999}, "indicative"),
        ([None], {}, "diverged"),
        ([], {}, "not run"),
    ],
)
def test_the_rule(accuracies, settings, verdict):
    assert claims.verdict(result(accuracies, **settings), published=50) == verdict


def test_a_diverged_run_is_shown_and_not_averaged():
    assert tables.accuracy(result([40, None, 60])) == "50.00\u00a0±\u00a014.14 (1 of 3 diverged)"


def test_each_row_of_a_plot_says_its_schedule():
    (axes,) = plots.comparison([result([50]), result([40], iters=200)]).axes
    assert {text.xy[1]: text.get_text() for text in axes.texts[1:]} == {0: "2,000", 1: "200"}


@pytest.mark.parametrize(("iters", "word"), [(200, "short"), (5000, "long")])
def test_a_schedule_is_called_short_only_if_it_is(iters, word):
    runs = result([50], iters=iters)
    assert tables.schedule(runs) == f"1 seed, {iters:,} steps a task, a {word} schedule"
    assert tables.seeds_and_steps(runs) == ["1", f"{iters:,} **{word}**"]
    assert tables.lead(runs, runs) == f"+0.00 points (1 seed, {word} schedule)"
    keys = [text.get_text() for text in plots.comparison([runs]).legends[0].texts]
    assert ("Short schedule" in keys) == (word == "short")


@pytest.mark.parametrize(
    ("revised", "keys"), [(None, ["Paper"]), (50, ["Paper"]), (45, ["Paper", "Revised"])]
)
def test_a_legend_names_only_the_marks_drawn(revised, keys):
    def legend(runs):
        return [text.get_text() for text in plots.comparison([runs]).legends[0].texts]

    runs, cell = result([50]), replace(cells()[0], accuracy=50, revised=revised)
    assert legend(runs) == ["One seed"]
    assert legend(Result(replace(runs.entry, cell=cell), runs.records)) == ["One seed", *keys]


def test_paired_interval_equals_scipy():
    first, second = [50, 55, 52, 58], [49, 52, 53, 51]
    gap = Gap.between(result(first), result([*second, 99]))
    assert gap.interval == pytest.approx(
        tuple(stats.ttest_rel(first, second).confidence_interval())
    )
    assert Gap.between(result(first), result(second, iters=10)) is None
    assert Gap.between(result([3]), result([1], iters=10), any_steps=True) == Gap([2], False)


@pytest.mark.parametrize(
    ("gaps", "verdict"),
    [
        ([Gap([3, 3.1, 3.2], True)], "reproduced"),
        ([Gap([3, -1, 2], True)], "consistent"),
        ([Gap([3], True), None], "indicative"),
        ([Gap([-3], False)], "indicative"),
        ([Gap([3], True), Gap([-1], True), None], "differs"),
        ([None], "not run"),
    ],
)
def test_the_rule_for_words(gaps, verdict):
    assert claims.WordClaim("claim", gaps).verdict == verdict


def word_claim(store, beginning):
    (claim,) = claims.word_claims(store, (beginning,))
    return claim


def test_claims_follow_the_records(capsys, store, tmp_path, monkeypatch):
    monkeypatch.setattr("ebmlib._experiments.store.PUBLISHED_RUNS", tmp_path / "none")
    store.mkdir()
    for record in [*result([52, 54]).records, *result([20], method="cls").records]:
        Store().save(record)
    found = cli_json(capsys, "claims")
    assert [(item["paper"], item["table"], item["row"], item["column"]) for item in found] == [
        (cell.paper, cell.table, cell.row, cell.column) for cell in cells()
    ]
    ebm = next(item for item in found if item["row"] == "EBM")
    expected = {"published": 53.12, "measured": 53, "seeds": 2, "full_protocol": True}
    assert ebm.items() >= (expected | {"verdict": "consistent"}).items()
    assert sum(item["measured"] is not None for item in found) == 4  # Table 3 repeats both
    assert word_claim(Store(), "The EBM beats").evidence == "holds in 1 of 1 comparison; 24 not run"


def test_the_published_runs_meet_the_headline_numbers():
    found = {
        (claim.cell.table, claim.cell.row, claim.cell.column): claim
        for claim in claims.cell_claims(Store())
    }
    for cell, seeds, tolerance in [
        ((1, "EBM", "split-mnist"), 5, 4),
        ((1, "CLS", "split-mnist"), 5, 1),
        ((1, "EBM", "permuted-mnist"), 1, 3),
        ((4, "EBM", "split-mnist"), 3, 5),
    ]:
        claim = found[cell]
        assert claim.result.is_full
        assert len(claim.result.accuracies) >= seeds
        assert claim.result.mean == pytest.approx(claim.cell.accuracy, abs=tolerance)


def test_the_published_runs_measure_every_cell_and_every_comparison():
    assert [claim.cell for claim in claims.cell_claims(Store()) if claim.result.mean is None] == []
    assert [claim.text for claim in claims.word_claims(Store()) if None in claim.gaps] == []


def test_a_cause_is_shown_only_by_a_stored_control_that_meets_the_paper(capsys):
    found = cli_json(capsys, "claims")
    for item in found:
        assert item["difference"] == pytest.approx(item["measured"] - item["published"])
        assert (item["verdict"] == "differs") == bool(item["cause"]) == bool(item["cause_status"])
        assert "No control" not in (item["cause"] or "")
    cell = table1_cell("CLS", "permuted-mnist")
    unrun, far, near = permuted([]), permuted([30]), permuted([cell.accuracy + 1])
    controls = ([], [unrun], [far], [near], [far, near])
    statuses = [claims.CellClaim(cell, permuted([50]), each).cause_status for each in controls]
    assert statuses == ["open", "open", "open", "shown", "shown"]


def test_a_control_cannot_show_a_cause_by_having_fewer_seeds():
    cell = table1_cell("CLS", "permuted-mnist")
    ours, met = cell.accuracy + 3, cell.accuracy + 1
    controls = ([ours], [met], [ours] * 3, [met] * 3)
    found = [
        claims.CellClaim(cell, permuted([ours] * 5), [permuted(c)]).cause_status for c in controls
    ]
    assert found == ["open", "open", "open", "shown"]


def test_a_control_cannot_show_a_cause_by_falling_to_the_floor():
    cell = table1_cell("LwF", "cifar100")
    ours, collapsed, working = (result([mean], benchmark="cifar100") for mean in (16, 9, 12))
    found = [claims.CellClaim(cell, ours, [each]).cause_status for each in (collapsed, working)]
    assert found == ["open", "shown"]


def test_a_control_cannot_show_a_cause_by_being_noisier():
    cell = table1_cell("CLS", "permuted-mnist")
    ours = cell.accuracy + 3
    noisy = permuted([ours - 5, ours, ours + 5])
    assert claims.verdict(noisy, cell.accuracy) == "reproduced"
    assert claims.CellClaim(cell, permuted([ours] * 5), [noisy]).cause_status == "open"


def test_short_comparisons_are_counted_among_those_that_ran():
    short, full = Gap([1], False), Gap([1], True)
    half, most = (claims.WordClaim("", [None, full, *[short] * n]) for n in (1, 2))
    assert (half.short, most.short) == ([short], [short, short])


def test_a_tie_is_no_verdict_and_indicative_has_a_direction():
    assert claims.WordClaim("claim", [Gap([-4e-5] * 3, True)], resolution=1e-3).verdict == "level"
    sides = [[Gap([each], False) for each in gaps] for gaps in ([1, 2], [1, -2], [-1, -2])]
    assert [claims.WordClaim("", gaps).direction for gaps in sides] == ["for", "mixed", "against"]
    assert [claims.direction(result([x]), 50) for x in (40, 51, 60)] == ["below", "near", "above"]


@pytest.fixture
def stocked(store, tmp_path, monkeypatch):
    """A store of made-up records, and no others."""
    monkeypatch.setattr("ebmlib._experiments.store.PUBLISHED_RUNS", tmp_path / "none")
    monkeypatch.setattr(claims, "_MOST_SEEDS", (0,))
    store.mkdir()

    def stock(accuracy, **settings):
        Store().save(*result([accuracy], **settings).records)
        return Store(as_published=True)

    return stock


def cell_claim(store, row, column):
    return next(
        c for c in claims.cell_claims(store) if (c.cell.row, c.cell.column) == (row, column)
    )


def test_wake_sleep_is_on_its_full_schedule_only_in_cycles(stocked):
    common = {"benchmark": "permuted-mnist", "loss": "log", "negatives": "most-offending"}
    stocked(80, **common)
    store = stocked(85, method="ws-ebm", iters=12 * 2000, **common)
    in_cycles = cell_claim(store, "WS-EBM, log", "permuted-mnist").result
    assert (in_cycles.mean, in_cycles.is_full, in_cycles.is_long) == (85, True, False)
    assert word_claim(store, "Wake-sleep").measured == [Gap([5], True)]
    entry = replace(in_cycles.entry, settings=in_cycles.entry.settings | {"iters": 2000})
    in_steps = stored(entry, stocked(70, method="ws-ebm", iters=2000, **common))
    without = cell_claim(store, "EBM, log", "permuted-mnist").result
    assert (in_steps.mean, in_steps.is_full, in_steps.is_long) == (70, False, False)
    assert Gap.between(in_steps, without) == Gap([-10], False)


def test_methods_are_compared_only_on_the_same_convolutions(stocked):
    stocked(8, benchmark="cifar100", method="cls")
    store = stocked(30, benchmark="cifar100", convolutions="authors")
    assert not word_claim(store, "The EBM beats").measured
    assert cell_claim(store, "CLS", "cifar100").as_dict()["our_convolutions"]

    store = stocked(25, benchmark="cifar100")
    assert [gap.mean for gap in word_claim(store, "The EBM beats").measured] == [25 - 8]
    assert cell_claim(store, "EBM", "cifar100").result.mean == 30

    store = stocked(9, benchmark="cifar100", method="cls", convolutions="authors")
    assert [gap.mean for gap in word_claim(store, "The EBM beats").measured] == [30 - 9]
    assert not cell_claim(store, "CLS", "cifar100").as_dict()["our_convolutions"]


def test_each_cause_in_the_file_is_that_of_some_cell():
    used = {cause_of(cell).text for cell in cells()}
    assert [cause for cause in read_yaml("causes.yaml") if cause["text"] not in used] == []
