"""Labelled tables: variables, states and the knowledge base."""
