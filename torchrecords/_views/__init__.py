"""Datasets whose sample numbers map to record numbers by arithmetic. One file for each view."""
