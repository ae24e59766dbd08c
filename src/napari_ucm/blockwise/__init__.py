"""The same kernels over blocks, for images larger than memory."""
