# How the parameters of castro2010 were chosen: nine settings an agent, on another seed.
seed: 2
priors: vague
curves: {points: 50}  # so that the report ranks by total reward
agents:
  - {type: boss, samples: [2, 5, 10], visits: [3, 10, 30]}
  - {type: smart_sampler, epsilon: [0.003, 0.02, 0.1], visits: [3, 10, 30]}
  - {type: smarter_sampler, epsilon: [0.003, 0.02, 0.1], delta: [1, 2, 4]}
  - {type: naive_bayes, samples: [2, 5, 10], period: [10, 100, 1000]}
experiments:
  - {name: chain, tests: chain, horizon: 1000, episodes: 200}
  - {name: maze6, tests: maze6, horizon: 20000, episodes: 12}
  - {name: flags56, tests: flags56, horizon: 20000, episodes: 12}
  - {name: flags240, tests: flags240, horizon: 50000, episodes: 3}
