"""What the `Trainer` is built from: streams, replay, optimisers and CUDA graphs."""
