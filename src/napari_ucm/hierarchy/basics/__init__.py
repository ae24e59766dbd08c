"""What every part builds on: checked arrays, kernels, threads, progress, memory and safe writing."""
