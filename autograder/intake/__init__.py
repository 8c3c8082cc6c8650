"""Turns an upload into loadable source, without running any of it."""
