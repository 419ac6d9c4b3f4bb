"""The public map-style classes, each a thin face on one view."""
