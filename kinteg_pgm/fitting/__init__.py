"""The model of least loss that is closest to the prior, on integer variables."""
