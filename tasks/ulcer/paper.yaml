# The published method: enhanced photos, handcrafted and ResNet-101 features, five ways of selecting
# among them, and kernel SVMs. docs/papers.md lists where it departs from the paper.
merge: {grade: [2, 3]}
learner:
  kind: ulcer_svm
  members:
    handmade:
      kind: enhanced
      of: {kind: handmade, picture: image, size: 256, crop: 1}
    deep:
      kind: enhanced
      of: {kind: logits, picture: image, size: 256, crop: 1, backbone: resnet101.a1h_in1k}
  # To tune the network first, with the paper's settings:
  # tuning: {optimiser: rmsprop, learning_rate: 0.0001, batch_size: 32, rounds: 15}
  selection: [pca, ecfs, ilfs, fisher, relief]
  counts: [30, 50]
  classifiers:
    pattern: {kernel: gaussian, scheme: cascade}
    type: {kernel: cubic, scheme: pairs}
    grade: {kernel: cubic, scheme: pairs}
  # Augmentations. A small class takes as many of these as it needs, from the top.
  copies:
    - {flip: left_right}
    - {flip: top_bottom}
    - {angle: 180}
    - {angle: 45}
    - {angle: 60}
    - {scale: 0.9}
    - {scale: 0.5}
    - {flip: left_right, angle: 45}
    - {flip: top_bottom, angle: 60}
    - {flip: left_right, scale: 0.9}
    - {flip: top_bottom, angle: 45, scale: 0.9}
    - {flip: left_right, angle: 60, scale: 0.5}
    - {scale: 0.2}
    - {scale: 0.1}
