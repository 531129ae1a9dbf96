"""How tensors are run, whatever the network: devices, precision, resizing, replay, and PyTorch's private calls."""
