# The demo's few rounds of weight averaging, small enough to take seconds.
learner:
  kind: gradient
  members:
    back_elevation:
      kind: classifier
      picture: back_elevation
      backbone: efficientnet_b0.ra_in1k
      size: 96
      stages: 1
      fixed_norms: true
  training: {algorithm: fedavg, rounds: 8, optimiser: adamw, learning_rate: 0.0001}
