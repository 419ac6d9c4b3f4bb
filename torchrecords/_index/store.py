from .._catalog.sidecars import sidecar_location

index_location = sidecar_location
