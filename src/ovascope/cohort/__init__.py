"""Label tables, and one record for each slide."""
