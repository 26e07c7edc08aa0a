"""Facies modelling from a training image."""
