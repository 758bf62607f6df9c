import multiprocessing
import os
import signal

# Set before NumPy and Matplotlib load: no windows, and no thread pools to fight over two cores.
os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# SB3's subprocesses then share one import of each. A test that wants fresh ones spawns them.
multiprocessing.set_forkserver_preload(["stable_baselines3", "ssbrl"])
# A shell's background job ignores Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)
