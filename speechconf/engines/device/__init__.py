"""The parts of the PyTorch engine that keep a GPU busy. All but CUDA's own graphs and streams run on a CPU too."""
