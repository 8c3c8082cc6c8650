"""Runs calls on a module: on the student's in a worker, and on the reference in the judge."""
