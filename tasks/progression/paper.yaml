# The paper's best network of each kind, with its learning rates, batch sizes and numbers of
# epochs. A round is one epoch, and training stops once validation has stopped improving.
learner:
  kind: gradient
  members:
    image: {kind: cnn_and_mlp, picture: back_elevation, backbone: three_layer}
    table: &table
      kind: perceptron
      columns: [age, sex, kmax, k1, k2, thinnest, max_back_elevation]
      hidden: [64, 32]
    both:
      kind: cnn_and_mlp
      picture: back_elevation
      backbone: mobilenetv2_100.ra_in1k
      table: *table
  training: {rounds: 5000, patience: 20, optimiser: adam, learning_rate: 0.001, batch_size: 8}
  training_of:
    table: {rounds: 3000, patience: 50, optimiser: adam, learning_rate: 0.001, batch_size: 32}
