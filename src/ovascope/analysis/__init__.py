"""From a slide and models to results: calls, doubts, heatmaps and their alignment with annotations."""
