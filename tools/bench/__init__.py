"""Measures what docs/performance.md reports. Run it from the checkout: python -m tools.bench"""
