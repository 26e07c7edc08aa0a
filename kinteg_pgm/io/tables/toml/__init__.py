"""A TOML file that lists tables and statements.

`entries` checks its keys, `reading` reads the files that it names, and `stating`
makes a knowledge base of both.
"""
