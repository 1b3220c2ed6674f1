"""What every estimator is built on: base classes, parameter checks, the inputs of a fit, and the nodes."""
