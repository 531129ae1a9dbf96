"""From detections in a flight's frames to findings on the ground."""
