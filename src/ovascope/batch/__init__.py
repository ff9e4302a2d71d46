"""Many slides or folds at once, on Dask."""
