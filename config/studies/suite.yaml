# The suite's baselines. Put your own agents in their place, or use `brlbench suite`.
suite: 1
agents:
  - {type: psrl, name: psrl}
  - {type: psrl, name: psrl each step, period: 1}
  - {type: egreedy, name: greedy}
  - {type: egreedy, name: egreedy, epsilon: 0.1}
  - {type: bonus, name: bonus}
  - rmax
  - rlsvi
  - q_learning
  - ids
  - bayes_ucb
  - ucb1
