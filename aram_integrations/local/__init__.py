"""Run requests in this process: shared weights, and one batcher for each copy of them."""
