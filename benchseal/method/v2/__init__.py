"""Method 2."""
