defaults: [_density, _self_]
name: cnf
flows: 1
end_time: 1.0
compile: auto
try_mixture: auto  # after training, let a mixture of Gaussians compete with the network
