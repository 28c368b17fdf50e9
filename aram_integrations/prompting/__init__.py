"""Write a request as the turns that a chat template renders, with and without its passages."""
