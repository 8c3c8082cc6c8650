"""Drives a worker from the judge, and keeps its limits from outside."""
