"""Directory layouts, public data sets and their downloads."""
