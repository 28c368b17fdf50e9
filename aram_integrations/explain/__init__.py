"""Show what the model believed without the passages, and how far it trusted them."""
