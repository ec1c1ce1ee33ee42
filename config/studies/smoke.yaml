# A miniature of the first paper's comparison, to check an installation: seconds once compiled.
episodes: 64
tests: GC
priors: [GC, U]
agents:
  - {type: random}
  - {type: formula, formula: Qmean}
  - {type: opps, max_length: 2, tuning: {pulls: 2000}}
  - {type: bamcp, simulations: [1, 10]}
