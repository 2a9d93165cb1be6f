learner:
  kind: closed_form
  members:
    redness: {kind: redeye.redness, picture: photo}
