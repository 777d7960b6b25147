"""What every layer shares: errors, random streams, devices, files, kernels and named parts."""
