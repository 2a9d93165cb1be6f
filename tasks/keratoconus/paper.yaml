# The published ensemble: a network for each map and logistic regression on the indices, fused.
# docs/papers.md lists where it departs from the paper.
leave_out: {diagnosis: [suspect]}
learner:
  kind: gradient
  members:
    # The paper's other networks: shufflenet_v2_x1_0, and alexnet or squeezenet1_1 with size 227.
    sagittal: &map
      kind: classifier
      picture: sagittal
      backbone: mobilenetv2_100.ra_in1k
      fixed_norms: true
      mirror: true
    thickness: {<<: *map, picture: thickness}
    front_elevation: {<<: *map, picture: front_elevation}
    back_elevation: {<<: *map, picture: back_elevation}
    indices:
      kind: perceptron
      columns: [k1, k2, kmean, kmax, astigmatism, thinnest, pachy_apex, acd, eccentricity]
  training: {rounds: 6, patience: 3, batch_size: 10, optimiser: sgd, learning_rate: 0.0003}
  training_of:
    indices: {rounds: 30, patience: 5, optimiser: sgd, momentum: 0, learning_rate: 0.1, balance: smote}
# All five members, and every three that include the indices, under each of the four rules.
fusion: {sizes: [3, 5], always: [indices]}
