"""From a knowledge base to a model: the barycenter and minimum relative entropy."""
