# Linear heads on the traced surfaces: each alone, and all three together.
learner:
  kind: closed_form
  members:
    front: &front {kind: traced, of: front}
    back: &back {kind: traced, of: back}
    thickness: &thickness {kind: traced, of: thickness}
    cornea: {kind: joined, parts: [*front, *back, *thickness]}
