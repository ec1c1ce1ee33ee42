study: quick          # a shipped study's name, or a file
out: null             # results/STUDY by default
shard_seconds: null   # the core time of one job: 600 by default, 60 without MPI
