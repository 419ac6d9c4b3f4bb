from .._catalog.scanning import Spools as Spools
from .._catalog.scanning import scan_file as scan_file
