# The suite's baselines. Put your own agents in their place, or use `brlbench suite`.
suite: 1
agents:
  - psrl
  - {type: psrl, name: psrl each step, period: 1}
  - {type: egreedy, name: greedy}
  - rmax
  - rlsvi
  - q_learning
  - ids
  - bayes_ucb
  - ucb1
