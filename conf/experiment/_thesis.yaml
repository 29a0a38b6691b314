# @package _global_
# What the thesis's experiments share. Each fills study.tolerances with, for each of its solvers and
# setups, [final rtol, final atol, starting rtol, starting atol]. Other solvers get dopri5's.
defaults:
  - _self_
  - override /solver: dopri5
  - override /eval_solver: dopri5

study:
  setup: first
  of_solver: ${oc.select:study.tolerances.${solver.method},${study.tolerances.dopri5}}
  chosen: ${study.of_solver.${study.setup}}
  # The thesis's dopri5 runs left the parameters' gradients out of the backward error control.
  seminorm: {dopri5: true}

solver:
  rtol: ${study.chosen.0}
  atol: ${study.chosen.1}
  warm_start: false
tolerance:
  start_rtol: ${study.chosen.2}
  start_atol: ${study.chosen.3}
gradient:
  seminorm: ${oc.select:study.seminorm.${solver.method},false}
trace: {noise: gaussian}
optimizer: {clip: null}
trainer: {average_steps: 0}
