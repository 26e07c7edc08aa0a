"""The Hessian of log Z, which is the covariance of the cells, and stand-ins for it."""
