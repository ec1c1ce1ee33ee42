executor: slurm
jobs: 100
retries: 2                   # each with more time and memory; finished pieces are kept
latency-wait: 60
slurm-no-requeue: true       # a requeued job would run beside its retry
slurm-status-command: squeue # sacct hangs on clusters without accounting
slurm-status-attempts: 600   # outlasts an outage of the controller
slurm-init-seconds-before-status-checks: 10

default-resources:
  # slurm_account: your_account
  # slurm_partition: your_partition
  disk_mb: 0
  mem_mb: 0                  # the rules ask for memory by CPU

# To change these defaults, remove the #s.
# set-resources:
#   shard: &mpi
#     tasks: 4               # ranks of one job, on any nodes
#     mpi: "'srun --mpi=pmi2 --kill-on-bad-exit'"
#   halving: *mpi
