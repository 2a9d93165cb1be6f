# The members of `fast`, and one that adds a network to the traced surfaces. That one starts from
# its closed-form solution and is fine-tuned, to learn what a scan shows besides its two surfaces.
learner:
  kind: finetune
  members:
    front: &front {kind: traced, of: front}
    back: &back {kind: traced, of: back}
    thickness: &thickness {kind: traced, of: thickness}
    cornea: {kind: joined, parts: [*front, *back, *thickness]}
    with_image:
      kind: joined
      parts:
        - *front
        - *back
        - *thickness
        - {kind: network, picture: meridians_4, backbone: efficientnet_b0.ra_in1k}
