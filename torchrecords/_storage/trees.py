from .listing.trees import LocalTree as LocalTree
from .listing.trees import RemoteTree as RemoteTree
