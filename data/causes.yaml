# Why a cell differs from the printed number, as far as we know. The first entry that matches counts.
#
#   cells       each is [experiment, row, column]; * matches any text
#   controls    settings that each change one thing. If the runs of one meet the paper, the cause is "shown"
#   derivable   false if the paper and its code do not say enough to run the cell as its authors did

- cells:
    - [table1, CLS, permuted-mnist]
  text: >-
    The printed number fits 5,000 steps a task, the default of the authors' code, and not the stated
    2,000.
  controls:
    - {iters: 5000}

- cells:
    - [table1, EWC, permuted-mnist]
  text: >-
    The paper prints no strength. Ours is the best on validation data. Its neighbour in the search
    closes only part of the gap. Like the classifier's, the printed number fits 5,000 steps a task.
  controls:
    - {strength: 10}
    - {iters: 5000}

- cells:
    - [table1, Online, permuted-mnist]
  text: >-
    The paper prints no strength. Ours is the best on validation data. The printed number fits its
    neighbour in the search. That need not be the authors' value. The 5,000 steps that fit the
    classifier go a little too far.
  controls:
    - {strength: 1}
    - {iters: 5000}

- cells:
    - [table1, SI, permuted-mnist]
  text: >-
    The paper prints no strength. Ours is the best on validation data. The printed number fits its
    neighbour in the search. That need not be the authors' value.
  controls:
    - {strength: 0.1}

- cells:
    - [table1, LwF, permuted-mnist]
  text: >-
    Like the classifier's, the printed number fits 5,000 steps a task. The authors have since halved
    it, which that schedule does not explain, and their public code cannot train LwF.
  controls:
    - {iters: 5000}

- cells:
    - [table1, BGD, permuted-mnist]
  text: >-
    The labels trick closes about half of the gap. The update and the initial deviation match the
    code of BGD's authors. That code also standardises the pixels, uses Xavier initialisation and
    makes 10 passes a task; we have not run that.
  controls:
    - {negatives: all-batch}

- cells:
    - [table1, LwF, cifar100]
    - [table6, LwF, 'cifar100, 10 tasks']
  text: >-
    The authors' public code cannot train LwF. Ours comes near their numbers for five, twenty and
    fifty tasks, and the one that they print for ten lies below their own for twenty. Distilling
    over the old classes alone nears the printed number, but keeps only the last task, as the plain
    classifier does.
  controls:
    - {distil_over: old}

- cells:
    - [table6, EBM, 'cifar100, 50 tasks']
  text: >-
    It tells each task's two classes apart, but the first tasks' labels win on later images. Sharing
    Table 1's 50,000 steps among the fifty tasks changes little. The authors' public code splits
    CIFAR-100 into ten tasks only, so it does not show how they ran fifty.
  controls:
    - {iters: 1000}

- cells:
    - [table4, CLS, cifar100]
  text: >-
    Ours keeps part of the task before the last, which alone is worth more than the gap. The ramp
    and the steps follow the authors' code. We have not tested what decides that part.

- cells:
    - [table4, Online, split-mnist]
    - [table4, Online, permuted-mnist]
    - [table4, SI, split-mnist]
    - [table4, SI, permuted-mnist]
  text: >-
    The paper does not say how this method runs without boundaries, and in the authors' public code
    its penalty has no gradient.
  derivable: false

- cells:
    - [table4, Online, cifar10]
  text: >-
    Our penalty has a borrowed strength, and keeps the last task from being learned well. In the
    authors' public code it has no gradient, so the control is the plain classifier. That does not
    fit their MNIST numbers, so the code need not be the one behind the table.
  controls:
    - {method: cls}

- cells:
    - [table4, BGD, split-mnist]
  text: >-
    The paper prints no initial deviation. Ours is the best on validation data, and the control
    takes the one that BGD's authors publish.
  controls:
    - {initial_std: 0.017}

- cells:
    - [table4, EBM, split-mnist]
  text: >-
    The network that the paper describes scores far lower still. Ours follows the authors' code,
    with its scripts' 10 passes a task. That code's default of 50 does not close the gap.
  controls:
    - {iters: 4350}  # 50 passes a task

- cells:
    - [table4, EBM, permuted-mnist]
  text: >-
    The network, the ramp, the steps and the negatives match the authors' code. That code defaults
    to 50 passes a task, where its scripts give 10; we have not run that.

- cells:
    - [margin-losses, 'EBM, square-exponential', split-mnist]
  text: >-
    The printed number and its error are exactly the hinge loss's, so they seem to have been copied
    by mistake. Our loss is ruled out by its worked values.
  controls:
    - {loss: hinge}

- cells:
    - [margin-losses, 'EBM, square-square', permuted-mnist]
  text: >-
    The loss is misprinted, and we use LeCun's form, which comes near the paper on split MNIST. The
    first author's code takes a random negative, which closes part of the gap. A softplus, to keep
    the energy above zero as the supplement assumes, widens it: on each seed, one late task is then
    never learned.
  controls:
    - {negatives: one-batch}
    - {method: ws-ebm, wake: bounded, wake_steps: 0}  # a softplus alone

- cells:
    - [margin-losses, 'EBM, log', permuted-mnist]
  text: >-
    With a random negative, as in the first author's code, this loss is Table 1's, whose printed
    number we reproduce. That choice of negative does not explain the gap, and the 5,000 steps that
    fit some of Table 1's baselines overshoot it.
  controls:
    - {negatives: one-batch}
    - {iters: 5000}

- cells:
    - [margin-losses, 'EBM, square-square', cifar100]
    - [margin-losses, 'EBM, square-exponential', cifar100]
  text: >-
    The loss is misprinted, and we use LeCun's form, which is tested against worked values. It
    learns each task as well as the log loss, and then forgets more, with a random negative too. On
    CIFAR-100 the first author's 2022 code ignores the choice of loss and trains Table 1's EBM, so
    that is the second control. That code need not be the one behind the table.
  controls:
    - {negatives: one-batch}
    - {loss: likelihood, negatives: one-frequency}

- cells:
    - [margin-losses, 'EBM, square-exponential', permuted-mnist]
  text: >-
    The loss is misprinted, and we use LeCun's form, which is tested against worked values. The
    first author's code takes a random negative.
  controls:
    - {negatives: one-batch}

- cells:
    - [margin-losses, 'EBM, square-exponential', cifar10]
  text: >-
    The loss is misprinted, and we use LeCun's form, which is tested against worked values. It
    learns each task as well as the other three losses, and then forgets more. A task has two
    labels, so the choice of negative cannot matter. The first author's code has a gamma of 2.2,
    where the supplement prints 2.3. That changes little.
  controls:
    - {gamma: 2.2}

- cells:
    - [margin-losses, 'WS-EBM, square-exponential', permuted-mnist]
  text: >-
    The method is our reconstruction, and the supplement does not say whether an iteration is a step
    or a cycle. We count cycles. The sleep loss is ruled out by its worked values. Counting steps
    fits this cell but not the other three losses here, so the fit may be chance.
  controls:
    - {iters: 2000}

- cells:
    - ['*', WS-EBM*, cifar10]
  text: >-
    The method is our reconstruction, and counts an iteration as a cycle. Training that long forgets
    far more. Counting steps fits one loss of the four, so that fit may be chance.
  controls:
    - {iters: 2000}

- cells:
    - ['*', WS-EBM*, cifar100]
  text: >-
    The method is our reconstruction, and the supplement does not say whether an iteration is a step
    or a cycle. We count cycles. The sleep loss is ruled out by its worked values.
  controls:
    - {iters: 5000}

- cells:
    - ['*', WS-EBM*, '*']
  text: >-
    The method is our reconstruction, and the supplement does not say whether an iteration is a step
    or a cycle. We count cycles. The sleep loss is ruled out by its worked values.
  controls:
    - {iters: 2000}

- cells:
    - ['*', '*', '*']
  text: >-
    No control has been run.
