"""How the network is run: OpenVINO, CUDA and batching."""
