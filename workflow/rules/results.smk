rule aggregate:
    """All the pieces, as one archive."""
    input:
        ancient([f"done/{name}" for name in JOBS]),
    output:
        temp("results.h5"),
    log:
        "logs/aggregate.log",
    conda:
        "../../envs/brlbench.yaml"
    params:
        command=command("aggregate"),
    shell:
        "{params.command} >{log} 2>&1"


rule report:
    """Tables, figures and report, published with the archive into the output folder."""
    input:
        "results.h5",
    output:
        touch("done/report"),
    log:
        "logs/report.log",
    conda:
        "../../envs/brlbench.yaml"
    params:
        command=command("report"),
    shell:
        "{params.command} >{log} 2>&1"
