"""Minimum relative entropy beyond exact reach, with Markov chains as the oracle."""
