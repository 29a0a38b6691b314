name: checkpoint
