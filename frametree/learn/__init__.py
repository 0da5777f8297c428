"""From grown trees to a model: cross-validation, pruning and naming."""
