"""What every layer needs: errors, settings, hashes, atomic files and progress."""
