# The runs that `ebmlib sweep NAME` makes, and that the chapters show.
#
# An experiment is a list of grids. A grid has `rows` and `columns`, and one entry for each pair of
# them. Whichever of the two is written first changes slowest. The grid itself, a column and a row
# may each hold the keys below; a row overrules a column, and a column the grid.
#
#   any field of RunSpec   a setting of the runs; null means its default
#   seeds                  how many, counted from 0
#   probes                 extra measurements; `probed_seeds` says on how many seeds (1, or null for all)
#   full_iters             the steps that count as the full schedule, if not the benchmark's
#   is_printed             the runs are those of a printed cell, and earn its verdict
#   paper                  what differs under the profile `paper`; the rest describes the profile `cpu`
#   only_in                the one profile, `cpu` or `paper`, that has these runs
#
# An experiment that follows from another file has `derived_from` in place of grids.
# With `only_by_name`, a sweep of all experiments leaves it out.

shared:  # pieces that the experiments below reuse
  three_models: &three_models
    CLS: &cls {method: cls}
    CLS*: &cls_star {method: cls, objective: ebm}
    EBM: &ebm {method: ebm}
  benchmarks:
    split: &split {benchmark: split-mnist}
    permuted: &permuted {benchmark: permuted-mnist}
    cifar10: &cifar10 {benchmark: cifar10}
    cifar100: &cifar100 {benchmark: cifar100, convolutions: authors}  # as the papers had it
  wake_sleep_losses: &wake_sleep_losses
    WS-EBM, square-square: {method: ws-ebm, loss: square-square}
    WS-EBM, hinge: {method: ws-ebm, loss: hinge}
    WS-EBM, log: {method: ws-ebm, loss: log}
    WS-EBM, square-exponential: {method: ws-ebm, loss: square-exponential}
  plain_losses: &plain_losses
    EBM, square-square: {method: ebm, loss: square-square}
    EBM, hinge: {method: ebm, loss: hinge}
    EBM, log: {method: ebm, loss: log}
    EBM, square-exponential: {method: ebm, loss: square-exponential}
  on_dinov2: &on_dinov2 {benchmark: cifar100, backbone: vit_small_patch14_dinov2.lvd142m@168}
  linear_probe: &linear_probe {method: joint, network: linear}

experiments:
  # ---- The papers' tables: published.csv has the cells, and cpu_profile.csv our schedules.

  table1: {derived_from: printed cells}
  table2: {derived_from: printed cells}
  table3: {derived_from: printed cells}
  table4: {derived_from: printed cells}
  table6: {derived_from: printed cells}
  margin-losses: {derived_from: printed cells}  # the supplement's Table 5
  planned-seeds: {derived_from: planned seeds, only_by_name: true}

  # ---- The papers' figures

  split-mnist:
    - seeds: 20
      is_printed: true
      probes: [curves, confusion, landscape, fisher]
      rows: *three_models
      columns: {split-mnist: {}}
    - seeds: 5
      rows: {Joint: {method: joint}}
      columns: {split-mnist: {}}

  analyses:
    - seeds: 1
      columns:
        split-mnist: {<<: *split, probes: [curves, confusion, landscape, fisher]}
        permuted-mnist: {<<: *permuted, probes: [curves, confusion, landscape]}
      rows: *three_models

  octants:
    - seeds: 20
      probed_seeds: null
      rows:
        EBM, 5 steps: {method: ebm, iters: 5}
        EBM, 60 steps: {method: ebm, iters: 60, probes: [surface]}
        WS-EBM, 60 steps: {method: ws-ebm, iters: 60, probes: [surface]}
      columns: {octants: {benchmark: octants}}

  # Figure 6. The profile `cpu` has a 32nd of the widths, a 50th of the images and a fifth of the steps.
  capacity:
    - &random_labels
      seeds: 1
      paper: {seeds: 3}
      rows: {CLS: *cls}
      columns: {cifar10: {benchmark: cifar10-random-labels}}
    - &random_images
      benchmark: random-images
      iters: 20000
      seeds: 1
      paper: {seeds: 3, iters: null}
      rows:
        CLS, small: {<<: *cls, width: 16, paper: {width: 512}}
        CLS, medium: {<<: *cls, width: 32, paper: {width: 1024}}
        CLS, large: {<<: *cls, width: 128, paper: {width: 4096}}
      columns:
        20,000: {samples: 20000, only_in: cpu}
        40,000: {samples: 40000, only_in: cpu}
        60,000: {samples: 60000, only_in: cpu}
        80,000: {samples: 80000, only_in: cpu}
        100,000: {samples: 100000, only_in: cpu}
        1,000,000: {samples: 1000000, only_in: paper}
        2,000,000: {samples: 2000000, only_in: paper}
        3,000,000: {samples: 3000000, only_in: paper}
        4,000,000: {samples: 4000000, only_in: paper}
        5,000,000: {samples: 5000000, only_in: paper}
    - <<: *random_labels
      rows: {EBM: *ebm}
    - <<: *random_images
      rows:
        EBM, small: {<<: *ebm, width: 16, paper: {width: 512}}
        EBM, medium: {<<: *ebm, width: 32, paper: {width: 1024}}
        EBM, large: {<<: *ebm, width: 128, paper: {width: 4096}}

  # Along real runs, and after the 200 samples a task that Appendix A.5 trains on.
  interference:
    - seeds: 5
      paper: {seeds: 20}
      probes: [interference]
      probed_seeds: null
      columns:
        split-mnist: {}
        cifar10:
          <<: *cifar10
          seeds: 3
          iters: 50
          evaluation_limit: 200
          paper: {iters: null, evaluation_limit: null}
        split-mnist, 200 samples a task: &one_step {iters: 1, batch_size: 200, evaluation_limit: 200}
        cifar10, 200 samples a task: {<<: [*cifar10, *one_step]}
      rows: *three_models

  fisher:
    - seeds: 5
      paper: {seeds: 20}
      probes: [fisher]
      probed_seeds: null
      rows: *three_models
      columns: {split-mnist: {}}

  entropy: {derived_from: cells with the log loss}

  # ---- Runs that check a result of the papers, explain it, or choose what they leave open

  gate-depth:
    - seeds: 20
      rows:
        One gated layer: {network: gated}
        Two gated layers: {network: gated-twice}
      columns:
        aware: {stream: aware}
        agnostic: {stream: agnostic}

  wake-readings:
    - seeds: 20
      rows:
        EBM: *ebm
        WS-EBM, square: {method: ws-ebm, wake: square}
        WS-EBM, energy: {method: ws-ebm, wake: energy}
        WS-EBM, free-energy: {method: ws-ebm, wake: free-energy}
        WS-EBM, bounded: {method: ws-ebm, wake: bounded, seeds: 3, paper: {seeds: 20}}
        WS-EBM, prototype: {method: ws-ebm, wake: prototype, seeds: 3, paper: {seeds: 20}}
        # Two readings also change the sleep loss, so that loss alone is their control.
        EBM, difference: {method: ebm, loss: difference}
      columns: {split-mnist: {}}

  # The runs from which the wake-sleep chapter chooses a reading.
  wake-search:
    - &on_validation
      loss: log
      negatives: most-offending
      evaluate_on: validation
      seeds: 3
      rows:
        square: {method: ws-ebm, wake: square}
        energy: {method: ws-ebm, wake: energy}
        bounded: {method: ws-ebm, wake: bounded}
        prototype: {method: ws-ebm, wake: prototype}
        free-energy: {method: ws-ebm, wake: free-energy}
      columns:
        split-mnist: *split
        permuted-mnist: {<<: *permuted, seeds: 1, paper: {seeds: 3}}
    - <<: *on_validation
      rows:
        square, in cycles: {method: ws-ebm, iters: 24000}  # 2,000 cycles of 12 steps
        EBM: {}
        EBM, as many steps: {iters: 24000, seeds: 1, paper: {seeds: 3}}
      columns: {split-mnist: {}}

  # The supplement's Table 5, with an iteration counted as a step.
  equal-steps:
    - negatives: most-offending
      paper: {seeds: 10}
      columns:
        split-mnist: {<<: *split, seeds: 5}
        permuted-mnist: {<<: *permuted, seeds: 3}
        cifar10: {<<: *cifar10, only_in: paper}
        cifar100: {<<: *cifar100, only_in: paper}
      rows: {<<: [*wake_sleep_losses, *plain_losses]}

  # Both counts of an iteration on CIFAR-10, where the longer one does harm.
  wake-length:
    - <<: *cifar10
      negatives: most-offending
      seeds: 1
      paper: {seeds: 10}
      full_iters: 24000
      rows: *wake_sleep_losses
      columns:
        steps: {}
        cycles: {iters: 24000}

  controls: {derived_from: causes}

  # Ten labels for all permutations: a setting where a working regulariser must help.
  shared-labels:
    - &shared_labels
      <<: *permuted
      shared_labels: true
      rows: {CLS: *cls}
      columns:
        small network: &small {width: 64, lr: 0.003, iters: 250, seeds: 3}
        the paper's network: &usual {iters: 500, seeds: 1, paper: {iters: 2000, seeds: 5}}
    - <<: *shared_labels
      rows: {EWC: {method: ewc}}
      columns:
        small network: {<<: *small, strength: 30}
        the paper's network: {<<: *usual, strength: 10}
    - <<: *shared_labels
      rows: {SI: {method: si}}
      columns:
        small network: {<<: *small, strength: 1}
        the paper's network: {<<: *usual, strength: 10}

  labels-trick:
    - method: bgd
      iters: 2000
      seeds: 1
      paper: {seeds: 5}
      rows:
        BGD: {negatives: all-seen}
        BGD, current classes only: {negatives: all-batch}
      columns: {permuted-mnist: *permuted}

  precision:
    - seeds: 5
      rows: {CLS*: *cls_star, EBM: *ebm}
      columns:
        float32: {precision: float32}
        bfloat16: {precision: bfloat16}

  # At the papers' rate the toy's models hardly learn, so here is a hundred times that.
  octants-trained:
    - lr: 0.01
      seeds: 20
      rows: {EBM: *ebm, WS-EBM: {method: ws-ebm}}
      columns: {octants: {benchmark: octants}}

  convolutions:
    - columns:
        Our convolutions: {benchmark: cifar100}
        The authors': *cifar100
      rows:
        EBM: {seeds: 3}
        Streaming LDA: {method: gaussian, network: pretrained, seeds: 1}

  # Why a tenth of the schedule scores higher on our convolutions.
  overtraining:
    - seeds: 1
      paper: {seeds: 3}
      rows:
        Ours, 500 steps: {iters: 500}
        Ours, 5,000 steps: {iters: 5000}
        The authors', 500 steps: {convolutions: authors, iters: 500}
        The authors', 5,000 steps: {convolutions: authors, iters: 5000}
      columns: {cifar100: {benchmark: cifar100}}

  # Two methods that a short run on our convolutions ranks the other way round.
  reversal:
    - tasks: 5
      seeds: 1
      paper: {seeds: 3}
      columns:
        Our convolutions: {benchmark: cifar100, iters: 200}
        The authors': {<<: *cifar100, iters: 5000}
      rows: {LwF: {method: lwf}, EBM: *ebm}

  # Whether its scale is why a bare Norm2 gate ends below chance.
  gate-scale:
    - &gates
      <<: *cifar10
      iters: 500
      seeds: 1
      paper: {iters: 2000, seeds: 3}
      columns: {Learned: {}}
      rows:
        None: {network: end}
        Norm2: {network: end-norm2}
        Norm2, scaled: {network: end-norm2-scaled}
    - <<: *gates
      columns: {Fixed: {}}
      rows:
        None: {network: end-fix}
        Norm2: {network: end-fix-norm2}
        Norm2, scaled: {network: end-fix-norm2-scaled}

  strengths: {derived_from: strength searches}

  # At one strength, these two differ only in where their penalties are anchored.
  anchors:
    - strength: 10
      seeds: 1
      paper: {seeds: 5}
      rows: {EWC: {method: ewc}, Online: {method: online-ewc}}
      columns: {permuted-mnist: *permuted}

  # Whether our search is why SI misses its printed number on permuted MNIST.
  published-strength:
    - method: si
      seeds: 3
      paper: {seeds: 5}
      rows:
        SI, our strength: {}
        SI, published strength: {strength: 0.1}
      columns: {permuted-mnist: *permuted}

  # Whether the schedule is why our baselines keep more of permuted MNIST than the paper's.
  longer-tasks:
    - seeds: 3
      paper: {seeds: 5}
      rows:
        CLS, the stated schedule: {method: cls, iters: 2000}
        CLS, longer tasks: {method: cls, iters: 5000}
        EWC, the stated schedule: {method: ewc, iters: 2000}
        EWC, longer tasks: {method: ewc, iters: 5000}
        Online, the stated schedule: {method: online-ewc, iters: 2000}
        Online, longer tasks: {method: online-ewc, iters: 5000}
        LwF, the stated schedule: {method: lwf, iters: 2000}
        LwF, longer tasks: {method: lwf, iters: 5000}
      columns: {permuted-mnist: *permuted}

  # The middle of Figure 6, with each network under each objective.
  capacity-controls:
    - benchmark: random-images
      width: 32
      samples: 60000
      iters: 20000
      seeds: 1
      paper: {width: 1024, samples: 3000000, iters: null, seeds: 3}
      rows: {Classifier: *cls, Gated: *ebm}
      columns:
        All labels: {objective: softmax}
        One negative: {objective: ebm}

  # ---- The chapters that go beyond the papers

  offsets:
    - &offsets
      seeds: 5
      probes: [offsets]
      probed_seeds: null
      columns: {split-mnist: *split}
      rows: *three_models
    - <<: *offsets
      seeds: 1
      paper: {seeds: 5}
      columns: {permuted-mnist: *permuted, cifar10: *cifar10, cifar100: *cifar100}
      rows:
        CLS: {<<: *cls, only_in: paper}
        CLS*: {<<: *cls_star, only_in: paper}
        EBM: *ebm

  class-orders: {derived_from: shuffled classes}

  # On raw or pretrained inputs nothing is random but the permutations, so one seed is enough.
  gaussian:
    - &gaussian
      method: gaussian
      seeds: 1
      columns: {split-mnist: *split}
      rows: &gaussian_rows
        Gaussian: {seeds: 3}
        Gaussian, no boundaries: {stream: agnostic, paper: {seeds: 3}}
        Gaussian, pixels: {network: raw}
        Nearest mean, pixels: {network: raw, shrinkage: 1}
    - <<: *gaussian
      columns: {permuted-mnist: *permuted, cifar10: *cifar10, cifar100: {benchmark: cifar100}}
      rows:
        <<: *gaussian_rows
        Gaussian, no boundaries: {stream: agnostic, seeds: 3, only_in: paper}
    - <<: *gaussian
      columns: {cifar100: *cifar100}
      rows:
        Gaussian, pretrained: {network: pretrained}
        Nearest mean, pretrained: {network: pretrained, shrinkage: 1}

  # What `gaussian` is compared with. CIFAR's classifiers take half an hour each.
  alternatives:
    - &alternatives
      seeds: 1
      paper: {seeds: 5}
      columns:
        split-mnist: {<<: *split, seeds: 5}
        permuted-mnist: *permuted
      rows: {EBM: *ebm, CLS*: *cls_star, Joint: {method: joint}}
    - <<: *alternatives
      columns: {cifar10: *cifar10, cifar100: *cifar100}
      rows:
        EBM: *ebm
        CLS*: {<<: *cls_star, only_in: paper}
        Joint: {method: joint, only_in: paper}

  shrinkages: {derived_from: shrinkage searches}

  replay:
    - seeds: 5
      paper: {seeds: 20}
      rows: {CLS: *cls, EBM: *ebm}
      columns:
        "0": {memory: 0}
        "10": {memory: 10}
        "50": {memory: 50}
        "200": {memory: 200}
        1,000: {memory: 1000}
    - seeds: 3
      rows: {Gaussian: {method: gaussian}}
      columns: {"0": {}}

  # Each rate is the winner of `backbone-rates`, which the chapter checks.
  backbone:
    - seeds: 3
      rows:
        CLS: {<<: *cls, lr: 0.00001}
        CLS*: {<<: *cls_star, lr: 0.0001}
        EBM: {<<: *ebm, lr: 0.001}
        Nearest mean: {method: gaussian, shrinkage: 1}
        Gaussian: {method: gaussian}
        Joint linear probe: {<<: *linear_probe, lr: 0.001}
      columns: {cifar100: *on_dinov2}
    - seeds: 3
      rows: {"Patches, no backbone": {method: gaussian}}
      columns: {cifar100: {benchmark: cifar100}}

  backbone-rates:
    - <<: *on_dinov2
      evaluate_on: validation
      seeds: 1
      rows: {<<: *three_models, Joint linear probe: *linear_probe}
      columns:
        "1e-06": {lr: 0.000001}
        "1e-05": {lr: 0.00001}
        "0.0001": {lr: 0.0001}
        "0.001": {lr: 0.001}
        "0.01": {lr: 0.01}
