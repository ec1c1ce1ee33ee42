# The field's benchmark (Castronovo et al. 2016): every agent over a modest grid.
episodes: 500
horizon: 250
tests: [GC, GDL, Grid]
priors: [accurate, flat]
agents:
  - {type: random}
  - {type: egreedy, epsilon: [0, 0.1, 0.3]}
  - {type: softmax, temperature: [0.05, 0.2, 1]}
  - {type: beb, beta: [0.25, 2.5, 16]}
  - {type: bolt, eta: [0.3, 1, 3]}
  - {type: opps, max_length: [3, 4]}
  - {type: bamcp, simulations: [25, 250], depth: [15, 50]}
  - {type: bfs3, trajectories: [10, 50], branching: 2, depth: 15}
  - {type: boss, samples: [2, 5]}
  - {type: smart_sampler, epsilon: [0.01, 0.1]}
  - {type: smarter_sampler, epsilon: 0.1, delta: [1, 3]}
  - {type: naive_bayes, samples: 5}
  - {type: psrl, period: [1, 10]}
