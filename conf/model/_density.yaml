transform: auto  # quantile, standardise or none
dequantise: true
offsets: 4  # fixed points of a rounded row's cell that its score averages over
