"""Tests the tests: grades right answers, wrong answers and mutants, and calibrates thresholds."""
