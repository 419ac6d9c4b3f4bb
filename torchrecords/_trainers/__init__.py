"""What each loader and trainer needs, a file each. None imports the library that it is for."""
