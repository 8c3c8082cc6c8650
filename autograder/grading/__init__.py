"""Grades submissions from a light process that outlives any fault of the judge."""
