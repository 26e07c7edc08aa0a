"""The labelled model, its samplers and its reports."""
