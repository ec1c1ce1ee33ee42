rule pool:
    """The MDPs of one test distribution, in fixed blocks."""
    output:
        touch("done/pool/{number}"),
    log:
        "logs/pool/{number}.log",
    conda:
        "../../envs/brlbench.yaml"
    params:
        command=command("pool/{number}"),
    shell:
        "{params.command} >{log} 2>&1"


rule shard:
    """Ranges of episodes, spread over ranks and saved in pieces."""
    input:
        needs,
    output:
        touch("done/shard/{number}"),
    log:
        "logs/shard/{number}.log",
    conda:
        "../../envs/brlbench.yaml"
    threads: LOCAL_RANKS
    resources:
        mpi=mpi,
        tasks=tasks,
        cpus_per_task=1,
        runtime=minutes("shard", ranks=2),
        mem_mb_per_cpu=megabytes("shard"),
    params:
        command=command("shard/{number}"),
    shell:
        "{params.command} >{log} 2>&1"
