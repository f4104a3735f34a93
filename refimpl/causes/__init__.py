"""From outputs to their likeliest causes."""
