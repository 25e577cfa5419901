"""Network coordinates: `network` places the nodes in space, and holds the loss that moves them."""
