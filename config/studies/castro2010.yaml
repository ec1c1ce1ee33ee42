# Castro and Precup 2010: four agents on four domains, with learning curves.
# Each agent has the setting that earned most in castro2010_sweep, which uses another seed.
priors: vague
curves: {points: 200, tests: 10, test_steps: 1000}
experiments:
  - name: Figure 2
    tests: chain
    horizon: 1000
    episodes: 1000
    agents:
      - {type: boss, name: BOSS, samples: 10, visits: 10}
      - {type: smart_sampler, name: SmartSampler, epsilon: 0.003, visits: 10}
      - {type: smarter_sampler, name: SmarterSampler, epsilon: 0.003, delta: 1}
      - {type: naive_bayes, name: Naive Bayes, samples: 10, period: 10}
  - name: Figure 3
    tests: maze6
    horizon: 20000
    episodes: 100
    agents:
      - {type: boss, name: BOSS, samples: 2, visits: 3}
      - {type: smart_sampler, name: SmartSampler, epsilon: 0.02, visits: 3}
      - {type: smarter_sampler, name: SmarterSampler, epsilon: 0.02, delta: 1}
      - {type: naive_bayes, name: Naive Bayes, samples: 2, period: 10}
  - name: Figure 4
    tests: flags56
    horizon: 20000
    episodes: 100
    agents:
      - {type: boss, name: BOSS, samples: 2, visits: 3}
      - {type: smart_sampler, name: SmartSampler, epsilon: 0.02, visits: 3}
      - {type: smarter_sampler, name: SmarterSampler, epsilon: 0.1, delta: 2}
      - {type: naive_bayes, name: Naive Bayes, samples: 2, period: 10}
  - name: Figure 5
    tests: flags240
    horizon: 50000
    episodes: 30
    agents:
      - {type: boss, name: BOSS, samples: 2, visits: 30}
      - {type: smart_sampler, name: SmartSampler, epsilon: 0.02, visits: 30}
      - {type: smarter_sampler, name: SmarterSampler, epsilon: 0.1, delta: 4}
      - {type: naive_bayes, name: Naive Bayes, samples: 2, period: 10}
  - name: Figure 6
    tests: chain
    horizon: 1000
    episodes: 1000
    agents: {type: smarter_sampler, name: SmarterSampler, epsilon: [0.001, 0.003, 0.01, 0.03, 0.1], delta: 1}
  - name: Figure 7
    tests: chain
    horizon: 1000
    episodes: 1000
    agents: {type: smarter_sampler, name: SmarterSampler, epsilon: 0.003, delta: [0.5, 1, 2, 3, 4]}
