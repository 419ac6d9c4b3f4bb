"""Order 1, in which release 1 dealt an epoch. A run that resumes from its states keeps it."""
