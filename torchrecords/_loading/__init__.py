"""The iterable dataset and its loader: the epoch's records, read ahead for each lane."""
