name: brlbench
channels: [conda-forge]
dependencies:
  - python>=3.11,<3.14
  - pip
  - hatchling
  - h5py>=3.12.1
  - jinja2>=3.1
  - matplotlib-base>=3.9.2
  - mpi4py>=4.1
  - mpich
  - numba>=0.68
  - numpy>=2.4.5
  - pandas>=2.3.3
  - platformdirs>=4
  - psutil>=6
  - pydantic>=2.12
  - pylatexenc>=2.10
  - rich>=13.8
  - ruamel.yaml>=0.18
  - scipy>=1.15
  - typer>=0.20
  - pip:  # conda-forge lacks these, or these versions
      - cloudpickle>=3.1.3
      - loky>=3.7.0
      - snakemake>=9.27,<10
      - snakemake-executor-plugin-slurm>=2.8,<2.9
