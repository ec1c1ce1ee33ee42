# The ends of the suite's scale: random play, and the exact optimum or the best floor that we know.
episodes: 20000
agents: {type: random, episodes: 2}  # `optimum` adds the random play that counts
optimum: {episodes: 20000, samples: 1000}  # where the optimum is exact, no learned value is needed
experiments:  # each has a seed of its own, so that their errors are independent
  - {tests: bandit2, seed: 1, discount: 1, horizon: 100}
  - {tests: good_arm_hard, seed: 2}
  - {tests: good_arm_easy, seed: 3}
  - {tests: varibad_grid, seed: 4}
  - {tests: dark_room, seed: 5}
  - {tests: key_to_door, seed: 6}
  - {tests: GC, seed: 7, optimum: {episodes: 10000, scenarios: 2, beam: 1}}
  # A learned value takes too long on these two, so a tuned agent gives the floor. Its search has MDPs of its own.
  - &bandit10 {name: random, tests: bandit10, seed: 8, discount: 1, horizon: 100, optimum: false, agents: random}
  - <<: *bandit10
    name: floor
    seed: 9
    agents: {type: gittins, discount: {tune: [0.95, 0.97, 0.98, 0.99]}, tuning: {pulls: 40000}}
  - &rl2 {name: random, tests: rl2_mdp, seed: 10, optimum: false, agents: random}
  - <<: *rl2
    name: floor
    seed: 11
    agents: {type: bonus, scale: {tune: [0.5, 0.75, 1, 1.5, 2]}, tuning: {pulls: 20000}}
