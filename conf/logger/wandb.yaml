name: wandb
project: odeflow
entity: null
group: null
run_name: null
tags: []
mode: null  # online if there is an API key, otherwise offline
log_model: false
