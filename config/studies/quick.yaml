# The 160 cells of castronovo2014, with just enough MDPs for intervals as narrow as the paper's; minutes.
priors: [GC, OGC, PGC, U]
agents:
  - {type: opps, max_length: [3, 4, 5]}
  - {type: bamcp, simulations: [1, 10, 25, 50, 100, 250, 500]}
experiments:
  - tests: GC
    episodes: 512
    agents:
      - {type: opps, max_length: [3, 4, 5], episodes: 1024}
      - {type: bamcp, simulations: [1, 10, 25, 50, 100, 250, 500]}
  - {tests: OGC, episodes: 96}
  - {tests: PGC, episodes: 240}
  - {tests: U, episodes: 128}
