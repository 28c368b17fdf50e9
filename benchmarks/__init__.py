"""Speed, memory and accuracy measurements. Run them from the repository's root."""
