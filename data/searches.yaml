# The searches on validation data whose winners are in strengths.json. Each value runs with seed 0.

# The baselines' strengths, and BGD's initial deviation. Each method is searched under each objective.
strengths:
  - {benchmark: split-mnist, iters: 500, methods: [ewc, online-ewc], objectives: [softmax, ebm],
     values: [1, 100, 10000, 1000000, 100000000]}
  - {benchmark: split-mnist, iters: 500, methods: [si], objectives: [softmax, ebm],
     values: [0.05, 0.5, 5, 50, 500]}
  - {benchmark: split-mnist, iters: 500, methods: [mas], values: [0.001, 0.01, 0.1, 1]}
  - {benchmark: split-mnist, iters: 100, methods: [bgd], values: [0.01, 0.017, 0.03]}
  - {benchmark: split-mnist, stream: agnostic, iters: 220, methods: [online-ewc, si],
     values: [1, 100, 10000, 1000000]}
  - {benchmark: split-mnist, stream: agnostic, iters: 870, methods: [bgd],
     values: [0.01, 0.017, 0.03, 0.06, 0.1, 0.2]}
  - {benchmark: permuted-mnist, iters: 2000, methods: [ewc], values: [0.1, 1, 10]}
  - {benchmark: permuted-mnist, iters: 2000, methods: [online-ewc], values: [1, 10, 100]}
  - {benchmark: permuted-mnist, iters: 2000, methods: [si], values: [0.01, 0.1, 1, 10]}
  - {benchmark: permuted-mnist, stream: agnostic, iters: 100, methods: [online-ewc, si],
     values: [1, 100, 10000]}
  - {benchmark: cifar10, iters: 100, methods: [ewc], objectives: [ebm], values: [10, 1000, 100000]}
  - {benchmark: cifar10, iters: 100, methods: [si], objectives: [ebm], values: [1, 30, 1000]}
  - {benchmark: cifar10, iters: 100, methods: [mas], values: [0.001, 0.03, 1]}
  - {benchmark: cifar100, iters: 100, methods: [ewc], values: [1, 100, 10000]}
  - {benchmark: cifar100, iters: 100, methods: [si], values: [1, 10, 100]}
  - {benchmark: cifar100, iters: 100, methods: [mas], values: [0.001, 0.03, 1]}

# The shrinkage of `gaussian`. Each is one run, whose probe tries every value on the same scatter.
shrinkages:
  - {benchmark: split-mnist, network: patches}
  - {benchmark: cifar10, network: patches}
  - {benchmark: cifar100, network: patches}
  # A quarter of the features and of the samples, which keeps their ratio.
  - {benchmark: permuted-mnist, network: random-relu, width: 2048, iters: 15}
  - {benchmark: cifar100, network: pretrained}
  - {benchmark: split-mnist, network: raw}
  - {benchmark: cifar10, network: raw}
  - {benchmark: cifar100, network: raw}
  - {benchmark: permuted-mnist, network: raw}
