"""The CPU back end's library: building it, loading it, and what its kernels share."""
