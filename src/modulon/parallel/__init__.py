"""Shares numbered items of work among cores, GPUs and MPI ranks. It knows no algorithm.

A job gives its workers (workers.py) to an executor (executor.py, or mpi_executor.py under MPI). The
executor runs them in a pool, and schedule.py cuts the items into batches for that pool. The pools
are the calling thread and a thread for each worker (pools.py), forked processes (forks.py), and the
threads of all ranks (mpi_pool.py). lazy_pool.py stands apart: it maps a function over a list, or
runs the jobs of jobs.py, which stop to ask the caller for a GPU's results.
"""
