# The two tables of Duan et al. 2016 (RL²): Bernoulli bandits, and random MDPs under two priors.
discount: 1
episodes: 2000
published: duan2016
tuning: {pulls: 4000}
distributions:
  zero: {from: accurate, rewards: {normal: {mean: 0, sd: 1, noise: 1}}}
tests: [bandit5, bandit10, bandit50]
agents:
  - {type: random, name: random}
  - {type: gittins, name: gittins, discount: {tune: [0.7, 0.9, 0.97, 0.99, 0.997]}}
  - {type: psrl, name: psrl, period: 1}
  - {type: optimistic_psrl, name: optimistic_psrl, period: 1, samples: {tune: [2, 5, 10]}, tuning: {pulls: 600}}
  - {type: ucb1, name: ucb1, scale: {tune: [0, 0.05, 0.1, 0.2, 0.3, 0.5, 1]}}
  - {type: egreedy, name: egreedy, epsilon: {tune: [0, 0.01, 0.03, 0.1]}}
  - {type: egreedy, name: greedy}
  - {type: bonus, name: bonus, scale: {tune: [0.25, 0.5, 1, 2]}}
experiments:
  - {name: 10 pulls, horizon: 10}
  - {name: 100 pulls, horizon: 100}
  - {name: 500 pulls, horizon: 500, episodes: 1000}
  - &mdps
    name: 10 rounds
    horizon: 100
    tests: random_mdp
    priors: [accurate, zero]
    tuning: {pulls: 1000}
    agents:
      - {type: random, name: random}
      - {type: psrl, name: psrl}
      - {type: optimistic_psrl, name: optimistic_psrl, samples: 10}
      - {type: ucrl2, name: ucrl2, scale: {tune: [0.003, 0.01, 0.02, 0.03, 0.05, 0.1]}}
      - {type: beb, name: beb, beta: {tune: [1, 3, 10, 30]}}
      - {type: egreedy, name: egreedy, epsilon: {tune: [0, 0.03, 0.1, 0.2]}}
      - {type: egreedy, name: greedy}
      - {type: bonus, name: bonus, scale: 1}
  - {<<: *mdps, name: 25 rounds, horizon: 250}
  - {<<: *mdps, name: 50 rounds, horizon: 500, episodes: 1000}
  - {<<: *mdps, name: 75 rounds, horizon: 750, episodes: 1000}
  - {<<: *mdps, name: 100 rounds, horizon: 1000, episodes: 1000}
