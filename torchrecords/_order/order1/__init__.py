"""Order 1, which release 1 used. A run that resumes from one of its states keeps it to the end.

What this package computes is a stored format: it must never change.
"""
