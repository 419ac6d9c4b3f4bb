"""What the user sees: tensors, Ragged and collation. No layer below imports torch."""
