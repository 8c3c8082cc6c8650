"""One submission to its results: runs the hidden suite, and diagnoses what fails."""
