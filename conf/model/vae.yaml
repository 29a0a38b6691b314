name: vae
latent: 32
posterior: cnf  # gaussian, planar, iaf or cnf
flows: auto
rank: 2  # of the data-dependent update to the CNF's weights
end_time: 0.5
compile: auto
networks: light  # or gated, the thesis's
width: 32
dropout: 0.1
detail: 0  # further latents at each place of a half-size grid
likelihood: logistic  # logistic, categorical or bernoulli
components: 1  # of the logistic mixture
variance_range: [1e-5, 7.0]
standardise: true  # false scales pixels to [0, 1]
warmup_steps: auto  # over which the KL term's weight rises to 1
samples: 100  # for each image's importance-sampled likelihood; 0 skips it
