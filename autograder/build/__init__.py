"""Makes what leaves the course folder: starters, notebooks, handouts and zips."""
