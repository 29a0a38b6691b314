name: ddp_cpu
devices: 2
