"""What the learner does for each op: a function of the fleet and the command."""
