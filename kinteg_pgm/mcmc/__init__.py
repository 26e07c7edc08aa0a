"""Markov chain Monte Carlo, on integer variables."""
