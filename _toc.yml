format: jb-book
root: book/intro
parts:
  - caption: The verdict
    chapters:
      - file: book/scoreboard
  - caption: The idea
    chapters:
      - file: book/gradient
      - file: book/split_mnist
  - caption: The evidence
    chapters:
      - file: book/baselines
      - file: book/ablations
      - file: book/agnostic
      - file: book/task_count
      - file: book/strengths
  - caption: Why it works
    chapters:
      - file: book/forgetting
      - file: book/interference
      - file: book/capacity
  - caption: Wake-sleep
    chapters:
      - file: book/wake_sleep
      - file: book/theorem
      - file: book/octants
  - caption: Beyond the papers
    chapters:
      - file: book/lost_accuracy
      - file: book/gaussian
      - file: book/replay
      - file: book/modern_features
      - file: book/what_to_use
  - caption: Notes on the papers
    chapters:
      - file: book/protocol
      - file: book/errata
      - file: book/map
      - file: book/bibliography
  - caption: Manual
    chapters:
      - file: book/manual/trainer
      - file: book/manual/running
      - file: book/manual/models
      - file: book/own_data
      - file: book/manual/data_formats
      - file: book/manual/chapters
      - file: book/manual/sweeps
      - file: book/own_idea
      - file: book/manual/extending
      - file: book/speed
      - file: book/manual/reference
