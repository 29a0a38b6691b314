# @package _global_
# The benchmark with odeflow's own defaults: column transforms and flow matching.
defaults:
  - override /model: cnf
  - override /data: miniboone
