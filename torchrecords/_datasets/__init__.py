"""The torch adapters. No layer below this one imports torch."""
