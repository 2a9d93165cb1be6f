# Three networks from scratch on all sixteen frames. A round is one epoch. It needs a GPU at each site.
learner:
  kind: gradient
  members:
    resnet18: {kind: stacked_scan, backbone: {name: resnet18, weights: random}}
    densenet121: {kind: stacked_scan, backbone: {name: densenet121, weights: random}}
    efficientnet_b0: {kind: stacked_scan, backbone: {name: efficientnet_b0, weights: random}}
  training:
    rounds: 100
    batch_size: 64
    optimiser: adamw
    learning_rate: 0.01
    weight_decay: 0.05
    schedule: plateau
    plateau_rounds: 10
    plateau_factor: 0.1
