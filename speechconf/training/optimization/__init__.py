"""How the weights change: the step, the optimisers and the adapters."""
