"""Study files, and their expansion into cells and jobs."""
