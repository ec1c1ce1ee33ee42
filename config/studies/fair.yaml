# The first paper's comparison with every agent tuned offline for about 20 core-seconds; about 25 core-minutes.
episodes: 20000
tests: [GC, OGC, PGC, U]
agents:
  - {type: opps, name: OPPS, max_length: 4, tuning: {pulls: 500000}}
  - {type: bamcp, name: BAMCP untuned, simulations: 500, episodes: 600}
  - type: bamcp
    name: BAMCP
    simulations: 500
    exploration: {tune: [3, 10, 30, 100]}
    tuning: {pulls: 400}
    episodes: 600
  - {type: bolt, name: BOLT, eta: {tune: [0, 0.25, 0.5, 1, 2, 4, 8, 16]}, tuning: {pulls: 300000}}
  - {type: beb, name: BEB, beta: {tune: [0, 0.5, 1, 2, 4, 8, 16, 32]}, tuning: {pulls: 800000}}
  - {type: egreedy, name: ε-greedy, epsilon: {tune: [0, 0.01, 0.03, 0.1, 0.3]}, tuning: {pulls: 800000}}
  - {type: softmax, name: soft-max, temperature: {tune: [0.01, 0.03, 0.1, 0.3, 1]}, tuning: {pulls: 600000}}
  - type: bfs3
    name: BFS3
    trajectories: 20
    branching: {tune: [2, 5]}
    depth: {tune: [5, 15]}
    tuning: {pulls: 1200}
    episodes: 600
  - {type: boss, name: BOSS, samples: {tune: [1, 2, 5, 10]}, visits: {tune: [1, 3, 10]}, tuning: {pulls: 120000}}
  - type: smart_sampler
    name: SmartSampler
    epsilon: {tune: [0.003, 0.01, 0.03, 0.1]}
    visits: {tune: [1, 3, 10]}
    tuning: {pulls: 100000}
  - type: smarter_sampler
    name: SmarterSampler
    epsilon: {tune: [0.003, 0.01, 0.03, 0.1]}
    delta: {tune: [0.3, 1, 3]}
    tuning: {pulls: 16000}
    episodes: 5000
  - type: naive_bayes
    name: Naive Bayes
    samples: {tune: [2, 5, 10]}
    period: {tune: [1, 3, 10]}
    tuning: {pulls: 4000}
    episodes: 2000
  - {type: psrl, name: PSRL, period: {tune: [1, 2, 5, 10, 20]}, tuning: {pulls: 30000}, episodes: 5000}
