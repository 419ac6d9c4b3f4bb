"""TensorFlow Datasets folders, read from their own metadata. Only `load` imports torch."""
