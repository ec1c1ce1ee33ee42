# Your own distribution and your own agents, beside OPPS and BAMCP:  brlbench run examples/river.yaml
episodes: 200
tests: river
priors: [accurate, hazy]
distributions:
  river:  # three states; action 0 drifts down to a small reward, action 1 swims up towards a large one
    counts:
      - [[1, 0, 0], [2, 1, 0]]
      - [[1, 0, 0], [1, 1, 1]]
      - [[0, 1, 0], [0, 2, 1]]
    rewards:
      - [[0.2, 0, 0], [0, 0, 0]]
      - [[0, 0, 0], [0, 0, 0]]
      - [[0, 0, 0], [0, 0, 3]]
  hazy: {from: accurate, add: 1}
agents:
  - {type: "python_agent.py:CountBonus", bonus: 1, episodes: 60}
  - {type: "compiled_agent.py:FastCountBonus", bonus: {tune: [0, 0.3, 1, 3]}}
  - {type: opps, max_length: 3, tuning: {pulls: 10000}}
  - {type: bamcp, simulations: 25}
