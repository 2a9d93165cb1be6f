# Both stages are solved from sums, on frozen features. The whole photo is a member too, so that
# the report shows how much cropping helps.
learner:
  kind: two_stage
  detector: {backbone: efficientnet_b0.ra_in1k}
  classifier:
    kind: closed_form
    members:
      eye crop: &network
        kind: network
        picture: eye_crop
        backbone: efficientnet_b0.ra_in1k
      whole photo: {<<: *network, picture: whole_photo}
