"""One run or many, on a benchmark or a user's data: in this process, in workers, or compared."""
