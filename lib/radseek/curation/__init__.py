"""Audits, label issues, outliers and active learning."""
