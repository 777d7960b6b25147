"""Which reading of wake-sleep the book's cells take. The rule was fixed before its runs.

1. Each wake loss trains with the log loss for sleep, for as many steps as the EBM. The highest
   validation accuracy wins, as a mean of the two MNISTs.
2. The winner then counts an iteration as a whole cycle, on split MNIST. That count takes over only
   if its lead has a 95% interval above zero, since it gives wake-sleep more steps than the EBM.
"""
