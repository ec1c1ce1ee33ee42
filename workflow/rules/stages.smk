# The stages' rules differ only in their names and in what they ask for. MPI spreads the work of some over ranks.
RESOURCES = {
    "pool": one_rank,  # the MDPs of the test distributions, in fixed blocks
    "ucb1": one_rank,  # offline searches by UCB1, which is sequential
    "halving": several_ranks,  # offline searches by sequential halving
    "train": one_training,  # one agent under one prior; give it cores, memory, time and a GPU in the profile
    "shard": several_ranks,  # ranges of episodes, saved in pieces
    "optimum": several_ranks,  # ceilings on the Bayes-optimal score: ranges of scenarios, saved in pieces
}

for stage, resources_of in RESOURCES.items():

    rule:
        """Some of this stage's work items, as the driver packed them."""
        name:
            stage
        input:
            needs(stage),
        output:
            RUN / stage / "{number}",
        log:
            WORK / "logs" / stage / "{number}.log",
        localrule: stage == "pool"
        conda:
            "../../envs/brlbench.yaml"
        threads: local_ranks if resources_of is several_ranks else 1
        resources:
            **resources_of(stage),
        params:
            command=command(str(Path(stage, "{number}"))),
        shell:
            "{params.command} >{log:q} 2>&1"
