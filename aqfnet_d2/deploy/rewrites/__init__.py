"""Changes to an OpenVINO model that make it quicker, or let it be cut in two. Each keeps its result, up to rounding."""
