"""Small stand-ins of the right shape, for tests only."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from ebmlib import RunSpec
from ebmlib._cli import main
from ebmlib._config import build
from ebmlib._experiments.datasets.dataset import Dataset, octants
from ebmlib._experiments.datasets.noise import random_images
from ebmlib._experiments.spec import benchmark_of
from ebmlib._experiments.store import Store
from ebmlib._experiments.training_run import TrainingRun

CPU = torch.device("cpu")
FIXTURES = Path(__file__).parent / "fixtures"
REPOSITORY = Path(__file__).parents[1]

METHODS = ["cls", "ewc", "online-ewc", "si", "lwf", "mas", "bgd", "ebm", "ws-ebm", "joint"]
VARIANTS = [
    *({"method": method} for method in METHODS),
    *({"method": method, "objective": "ebm"} for method in METHODS[:7]),
    *({"method": name, "stream": "agnostic"} for name in ("ebm", "online-ewc", "si", "bgd")),
    {"method": "cls", "memory": 20},
    {"method": "si", "memory": 70, "stream": "agnostic"},
    *({"method": "ws-ebm", "wake": name} for name in ("prototype", "bounded")),
]


def name_of(settings):
    return "-".join(map(str, settings.values()))


def stand_in(benchmark, per_class=4):
    if benchmark == "octants":
        return octants()
    if benchmark == "random-images":
        return random_images(10 * per_class)[0]
    rng = np.random.default_rng(0)
    classes = 100 if benchmark == "cifar100" else 10
    y = np.arange(classes).repeat(per_class)
    if benchmark == "cifar100":  # the frozen convolutions' features
        x = rng.standard_normal((len(y), 1024), dtype=np.float32)
    else:
        shape = (32, 32, 3) if benchmark == "cifar10" else (28, 28)
        x = rng.integers(256, size=(len(y), *shape), dtype=np.uint8)
    return Dataset(x, y, x, y, tuple(map(str, range(classes))))


def tiny_spec(**settings):
    defaults = {"benchmark": "octants", "iters": 14, "width": 12, "batch_size": 16}
    return RunSpec(**defaults | {"evaluation_limit": 100} | settings)


def training(device=CPU, probes=(), **settings):
    spec = tiny_spec(**settings)
    return TrainingRun(spec, stand_in(spec.benchmark), device, probes)


def build_model(spec, shape):
    return build.build_model(dict(spec), benchmark_of(spec).defaults, shape)


def build_learner(spec, shape, device=CPU, model=None):
    return build.build_learner(dict(spec), benchmark_of(spec).defaults, shape, device, model)


def learner_for(shape=(5,), **settings):
    spec = tiny_spec(**{"precision": "float64"} | settings)
    return build_learner(spec, shape)


def batch(labels, shape=(5,), size=12, seed=0):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(size, *shape, dtype=torch.float64, generator=generator)
    return x, np.resize(np.array(labels), size)


def assert_same_state(first, second):
    assert first.keys() == second.keys()
    for name in first:
        assert torch.equal(first[name], second[name]), name


def results(record):
    return record.model_dump(exclude={"train_seconds", "provenance"})


def cli_json(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def cli_error(capsys, *arguments):
    """The command's one line of complaint."""
    try:
        code = main(list(map(str, arguments)))
    except SystemExit as stop:
        code = stop.code
    printed = capsys.readouterr()
    assert (code, printed.out) == (2, "")
    assert printed.err.count("ebmlib: error:") == 1
    assert "Traceback" not in printed.err
    return printed.err.splitlines()[-1]


def snapshot(learner):
    return [parameter.detach().clone() for parameter in learner.parameters.values()]


def logits(model, x):
    return model.head(model.trunk(x))


def per_sample_mean(model, value_of, x, y, power):
    parameters = list(model.parameters())
    gradients = [
        torch.autograd.grad(value_of(x[[i]], y[[i]]), parameters, materialize_grads=True)
        for i in range(len(y))
    ]
    return [torch.stack(column).abs().pow(power).mean(0) for column in zip(*gradients, strict=True)]


def cross_entropy(model):
    return lambda x, y: F.cross_entropy(logits(model, x), torch.as_tensor(y))


def learn_task(learner, labels, steps=5, shape=(5,)):
    for step in range(steps):
        learner.step(*batch(labels, shape, seed=step + 10 * labels[0]))
    return batch(labels, shape, seed=99)


def watch_steps(run, function):
    """Have the run call this with the number of each step that it is about to take."""
    load = run.load

    def watched(positions, step):
        if step is not None:
            function(step)
        return load(positions, step)

    run.load = watched
    return run


def interrupt(run, store, at):
    def stop(step):
        if step == at:
            raise KeyboardInterrupt

    store.mkdir(exist_ok=True)
    with pytest.raises(KeyboardInterrupt):
        watch_steps(run, stop).finish(Store(store))


def interrupted(store, at, **settings):
    interrupt(training(**settings), store, at)
