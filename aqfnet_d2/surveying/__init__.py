"""From detections in a flight's frames to findings on the ground, and the report of them. Needs no PyTorch."""
