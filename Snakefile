from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")


configfile: Path(workflow.basedir, "config", "config.yaml")


include: "workflow/rules/common.smk"


workdir: OUT / "work"


include: "workflow/rules/offline.smk"
include: "workflow/rules/online.smk"
include: "workflow/rules/results.smk"


localrules:
    pool,
    aggregate,
    report,


rule all:
    default_target: True
    input:
        "done/report",


onsuccess:
    show_results()


onerror:
    show_failure()
