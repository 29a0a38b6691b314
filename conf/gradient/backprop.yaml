name: backprop
memory_gb: 4.0  # steps that would take a model's solve past this are checkpointed
