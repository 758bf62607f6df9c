import os

# Set before NumPy and Matplotlib load: no windows, and no thread pools to fight over two cores.
os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("OMP_NUM_THREADS", "1")
