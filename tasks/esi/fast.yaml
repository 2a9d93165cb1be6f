# Linear heads on the traced surfaces: each alone, and all three together.
learner:
  kind: closed_form
  members:
    front: &front {kind: shape, of: front}
    back: &back {kind: shape, of: back}
    thickness: &thickness {kind: shape, of: thickness}
    cornea: {kind: joined, parts: [*front, *back, *thickness]}
