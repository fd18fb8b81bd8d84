"""Training of the network that GP-GAN blending takes its colours from."""
