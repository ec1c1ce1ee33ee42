rule ucb1:
    """Offline searches by UCB1, which is sequential."""
    output:
        touch("done/ucb1/{number}"),
    log:
        "logs/ucb1/{number}.log",
    conda:
        "../../envs/brlbench.yaml"
    resources:
        cpus_per_task=1,
        runtime=minutes("ucb1", ranks=1),
        mem_mb_per_cpu=megabytes("ucb1"),
    params:
        command=command("ucb1/{number}"),
    shell:
        "{params.command} >{log} 2>&1"


rule halving:
    """Offline searches by sequential halving, spread over ranks."""
    output:
        touch("done/halving/{number}"),
    log:
        "logs/halving/{number}.log",
    conda:
        "../../envs/brlbench.yaml"
    threads: LOCAL_RANKS
    resources:
        mpi=mpi,
        tasks=tasks,
        cpus_per_task=1,
        runtime=minutes("halving", ranks=2),
        mem_mb_per_cpu=megabytes("halving"),
    params:
        command=command("halving/{number}"),
    shell:
        "{params.command} >{log} 2>&1"
