# A small language model beside Thompson sampling. Start examples/serve_smollm.sh first: see docs/in-context.md.
tests: good_arm_hard
optimum: true
agents:
  - {type: psrl, name: Thompson sampling, period: 1}
  - random
  - type: llm
    name: SmolLM2
    model: SmolLM2-135M-Instruct
    base_url: http://127.0.0.1:8080/v1
    history: summary
    options: {temperature: 1, max_tokens: 1, grammar: "root ::= [0-4]"}
    episodes: 8
    concurrency: 4
