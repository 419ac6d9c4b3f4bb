"""The index file; finding, checking and publishing it; many files as one numbered sequence."""
