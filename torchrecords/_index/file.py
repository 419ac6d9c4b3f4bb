from .._catalog.index_file import Summary as Summary
from .._catalog.index_file import write_index as write_index
