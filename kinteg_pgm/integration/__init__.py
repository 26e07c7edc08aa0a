"""The two ways from a knowledge base to a model: barycenter and minimum relative entropy."""
