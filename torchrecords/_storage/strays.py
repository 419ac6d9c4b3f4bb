from .listing.strays import has_side_suffix as has_side_suffix
