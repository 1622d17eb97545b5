"""What runs a program: NumPy, the CPU kernels, or an OpenCL device."""
