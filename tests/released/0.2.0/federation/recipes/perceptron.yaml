learner:
  kind: gradient
  members: {all: {kind: perceptron, columns: [k1, k2, kmax, thinnest]}}
  training: {rounds: 4}
  private_training: {rounds: 3, steps: 1, sampling: 1}
