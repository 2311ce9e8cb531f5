"""From the network's arrays to results."""
