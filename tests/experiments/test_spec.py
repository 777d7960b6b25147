import hashlib
import json

import pytest
from helpers import CPU, FIXTURES, stand_in

from ebmlib import RunSpec
from ebmlib._experiments.spec import full_iters
from ebmlib._experiments.store import Store
from ebmlib._experiments.training_run import TrainingRun
from ebmlib._reproduction.cells import cells
from ebmlib._reproduction.experiments import entries, usual_experiments
from ebmlib._reproduction.search import searches, winners
from ebmlib._util.paths import EMBEDDED


def test_defaults_are_the_papers_protocol():
    spec = RunSpec()
    assert (spec.tasks, spec.iters, spec.batch_size, spec.lr) == (5, 2000, 128, 1e-4)
    assert (spec.network, spec.negatives, spec.strength) == ("gated", "one-batch", None)
    assert RunSpec(method="cls").negatives == "all-seen"
    assert RunSpec(method="cls", objective="ebm").negatives == "one-batch"
    assert RunSpec(stream="agnostic").network == "gated-twice"
    assert RunSpec(benchmark="cifar100").negatives == "one-frequency"


def test_spelling_out_a_default_gives_the_same_key_and_any_change_another():
    assert RunSpec().key == RunSpec(iters="2000", lr="1e-4", objective="ebm").key
    changes = [{}, {"seed": 1}, {"lr": 2e-4}, {"fingerprint": "x"}, {"precision": "bfloat16"}]
    assert len({RunSpec(**change).key for change in changes}) == len(changes)


def test_key_is_the_hash_of_the_stored_spec():
    path = next((FIXTURES / "record-v1").glob("*.json"))
    stored = json.loads(path.read_text())["spec"]
    canonical = json.dumps(stored, sort_keys=True, separators=(",", ":"))
    assert RunSpec(**stored).key == hashlib.sha256(canonical.encode()).hexdigest()


def test_a_later_field_leaves_old_keys_alone_while_it_is_none():
    class Later(RunSpec):
        momentum: float | None = None

    assert Later().key == RunSpec().key != Later().model_copy(update={"momentum": 0.9}).key


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"itres": 3}, "unknown field 'itres'. Did you mean 'iters'"),
        ({"method": "EBM"}, "Did you mean 'ebm'"),
        ({"method": ["ebm"]}, "unknown method"),
        ({"iters": 0}, "iters"),
        ({"iters": True}, "iters cannot be True"),
        ({"lr": float("nan")}, "lr"),
        ({"seed": -1}, "seed"),
        ({"tasks": 11}, r"more tasks \(11\) than classes \(10\)"),
        ({"strength": 1}, "strength has no effect with method ebm"),
        ({"margin": 1}, "margin has no effect"),
        ({"wake": "energy"}, "wake has no effect"),
        ({"shared_labels": True}, "shared_labels has no effect"),
        ({"network": "beginning"}, "unknown network for split-mnist"),
        ({"method": "cls", "loss": "hinge"}, "hinge compares one negative"),
        ({"objective": "softmax", "negatives": "one-batch"}, "contradicts"),
        ({"optimiser": "bgd"}, "only go together"),
        ({"class_order": [0, 0, 1]}, "class_order"),
        ({"benchmark": "custom"}, "needs your data"),
        *(
            ({"method": method, "stream": "agnostic"}, f"{method} needs task boundaries")
            for method in ("ewc", "lwf", "mas", "joint")
        ),
    ],
)
def test_nonsense_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        RunSpec(**settings)


def test_profiles_cover_all_131_cells():
    assert len(cells()) == 131
    for profile in ("cpu", "paper"):
        found = [
            entry for name in usual_experiments() for entry in entries(name, profile) if entry.cell
        ]
        assert {entry.cell for entry in found} == set(cells())
    for entry in found:
        steps_an_iteration = 2 + 10 if entry.cell.row.startswith("WS-EBM") else 1
        assert entry.spec().iters == steps_an_iteration * full_iters(entry.spec())


def test_cells_of_one_table_are_distinct_runs():
    specs = {(cell.experiment, RunSpec(**cell.settings)) for cell in cells()}
    assert len(specs) == 131


@pytest.mark.parametrize("cell", cells(), ids=lambda cell: f"{cell.table} {cell.row} {cell.column}")
def test_every_cell_takes_real_steps(cell):
    samples = {"weight_samples": 2} if cell.settings["method"] == "bgd" else {}
    spec = RunSpec(**cell.settings | {"iters": 3}, width=16, batch_size=8, **samples)
    run = TrainingRun(spec, stand_in(spec.benchmark), CPU)
    steps = run.steps()
    for _ in range(2):  # the second task brings new classes and the regulariser's pull
        before = run._shared_weights()
        for _ in range(spec.iters):
            loss = next(steps)
        assert run.learner.is_finite(loss)
        assert (run._shared_weights() != before).any()


def test_strengths_are_the_winners_of_the_recorded_validation_search():
    chosen = json.loads((EMBEDDED / "strengths.json").read_text())
    assert chosen == winners(Store())
    for search in searches():
        assert RunSpec(**search.settings(1.0)).evaluate_on == "validation"
        default = RunSpec(**search.settings(None))
        if search.sets_the_default:
            assert getattr(default, search.field) == chosen[search.key][search.field]


def test_every_cell_takes_its_searched_strength():
    best = {search.key: search for search in searches()}
    for spec in (RunSpec(**cell.settings) for cell in cells()):
        if search := best.get(f"{spec.benchmark}/{spec.stream}/{spec.method}/{spec.objective}"):
            assert getattr(spec, search.field) == search.winner(Store())


@pytest.mark.parametrize("settings", [{}, {"first_task": 6, "tasks": 3}])
def test_one_pass_is_the_full_schedule_of_streaming_lda(settings):
    spec = RunSpec(method="gaussian", **settings)
    assert spec.iters == full_iters(spec) == -(-6742 * settings.get("first_task", 2) // 1000)
