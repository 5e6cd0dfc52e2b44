"""Helpers for the notebooks: `Study`, reference results, experiments and plots."""
