"""Plotting code for the notebooks, one module per subject. Each function takes tidy tables."""
