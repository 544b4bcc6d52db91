import os

# Set before NumPy and pgviz are imported, so that this process and audited scripts use one thread.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
