"""Encoded pictures to NumPy arrays, through Pillow and simplejpeg, converted as in TensorFlow."""
