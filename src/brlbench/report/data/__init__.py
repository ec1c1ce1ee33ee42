"""The numbers in an archive, summarised and grouped."""
