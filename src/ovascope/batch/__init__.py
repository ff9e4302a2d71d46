"""Many slides or folds at once."""
