"""What every other part needs: errors, progress, safe files and digests."""
