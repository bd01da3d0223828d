"""Sharing numbered items of work among cores, cards and MPI ranks. It knows no algorithm."""
