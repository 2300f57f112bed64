name: xgrammar
python: with_xgrammar.py:answer
returns: record
concurrency: 1  # Each worker loads the model.
timeout: 300
parameters: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
variants:
  - decoding:
      strict: {parameters: {strict: true}}
      free: {parameters: {strict: false}}
  - phrasing:
      words: {parameters: {phrasing: words}}
      example: {parameters: {phrasing: example}}
