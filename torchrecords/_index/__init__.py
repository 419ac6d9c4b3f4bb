"""Old names, until their last importers use those of `_catalog`."""
