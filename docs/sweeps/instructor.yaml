name: instructor
python: with_instructor.py:answer
returns: record
concurrency: 1
timeout: 300
parameters: {model: local}
variants:
  - retries:
      once: {parameters: {retries: 0}}
      retried: {parameters: {retries: 2}}
  - phrasing:
      words: {parameters: {phrasing: words}}
      example: {parameters: {phrasing: example}}
