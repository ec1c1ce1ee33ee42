# Castronovo et al. 2014 in full: OPPS against BAMCP, 160 cells of 10,000 MDPs.
episodes: 10000
tests: [GC, OGC, PGC, U]
priors: [GC, OGC, PGC, U]
tuning: {pulls: 1000000, search: ucb1}
agents:
  - {type: opps, max_length: [3, 4, 5]}
  - {type: bamcp, simulations: [1, 10, 25, 50, 100, 250, 500]}
