"""Video to snippet features: decoders, flow, backbones, weights and the recipe."""
