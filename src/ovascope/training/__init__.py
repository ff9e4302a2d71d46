"""From a cohort to a cross-validated model."""
