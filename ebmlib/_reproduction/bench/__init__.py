"""`ebmlib bench`: the speed and memory of this library, beside references."""
