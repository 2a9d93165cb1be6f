# A linear head on frozen features of each map, one on the maps' shapes, and one on the indices
# where sites have them.
learner:
  kind: closed_form
  members:
    sagittal: &map {kind: network, picture: sagittal, backbone: efficientnet_b0.ra_in1k}
    thickness: {<<: *map, picture: thickness}
    front_elevation: {<<: *map, picture: front_elevation}
    back_elevation: {<<: *map, picture: back_elevation}
    shapes:
      kind: joined
      parts:
        - {kind: shape, picture: sagittal}
        - {kind: shape, picture: thickness}
        - {kind: shape, picture: front_elevation}
        - {kind: shape, picture: back_elevation}
    indices:
      kind: columns
      columns: [k1, k2, kmean, kmax, astigmatism, thinnest, pachy_apex, acd, eccentricity]
# The networks read colours, which stand for other values at another site. Shapes do not depend on
# the colour scale, so they always vote, and a network abstains on a case that is unfamiliar to it.
fusion: {always: [shapes]}
guarded: [sagittal, thickness, front_elevation, back_elevation]
