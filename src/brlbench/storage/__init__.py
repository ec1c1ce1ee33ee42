"""HDF5: pools, searches and pieces in a run's folder, and the archive."""
