"""Outcomes, what a student may see of them, and their terminal, HTML and Gradescope forms."""
