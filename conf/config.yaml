# A value of `auto` is chosen from the model, data and hardware; the run's config.yaml shows the result.
defaults:
  - _self_
  - model: cnf
  - data: 8gaussians
  - dynamics: auto
  - solver: auto
  - eval_solver: auto
  - tolerance: constant
  - gradient: backprop
  - trace: auto
  - objective: auto
  - strategy: auto
  - logger: wandb
  - experiment: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0

optimizer:
  name: auto  # adam, adamw, adamax, soap or muon
  lr: auto
  weight_decay: auto
  schedule: linear  # linear, constant or plateau
  plateau_patience: 10
  clip: auto  # the largest gradient norm, or null
  max_skipped: 5  # failed batches in a row before training stops

trainer:
  max_steps: auto
  max_evaluations: null  # stop once NTE reaches this
  val_check_interval: auto
  val_rows: 5000
  patience: auto  # validations without gain before training stops, or null
  average_steps: auto  # the span of the weights' moving average; 0 for none
  log_every_n_steps: auto
  precision: auto  # 32-true or bf16-mixed
  threads: null
  plots: true

hydra:
  output_subdir: null
  job:
    name: odeflow
    chdir: false
  callbacks:
    verdict:
      _target_: odeflow.cli.jobs.SweepVerdict
