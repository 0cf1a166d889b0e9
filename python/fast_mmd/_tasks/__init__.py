"""Running one function over many items, on threads, processes or Dask, with a checkpoint."""
