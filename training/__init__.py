"""The recipe for the starter's adapter: run `training.prepare`, then `training.train`."""
