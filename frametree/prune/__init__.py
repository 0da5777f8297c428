"""From a grown tree to a smaller or smoother one."""
