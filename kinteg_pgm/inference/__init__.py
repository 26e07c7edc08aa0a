"""Answers about a potential, exact or from Markov chains, on integer variables."""
