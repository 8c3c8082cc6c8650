"""Confines and hosts student code. Nothing here reads a file of the course."""
