"""The Python interface: xarray in, xarray out. The command line does without xarray, and starts sooner."""
