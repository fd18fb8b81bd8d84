"""Stand 3D models on real ground."""
