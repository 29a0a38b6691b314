name: ddp
devices: auto  # every GPU of the machine
