"""Reads what authors wrote: manifests, solutions, their variants and corpora."""
