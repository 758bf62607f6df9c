"""Files and frames, read into the arguments of a log or into counts of comparisons."""
