"""The parts of `test_combined.py`: files, random datasets with their models, and loaders."""
