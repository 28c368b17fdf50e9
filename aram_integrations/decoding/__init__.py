"""The one denoising loop, and the small parts that it is made of."""
