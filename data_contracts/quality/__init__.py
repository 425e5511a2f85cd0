"""Quality metrics and the contracts on them."""
