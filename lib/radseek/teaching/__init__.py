"""Courses for nbgrader: the course directory, its data file, and the marking steps."""
