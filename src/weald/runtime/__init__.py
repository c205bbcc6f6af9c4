"""What kernels are built from: compiling, pointers, SIMD, threads and random numbers. Also progress and results."""
