# A linear head on frozen features of each map, and one on the indices where sites have them.
learner:
  kind: closed_form
  members:
    sagittal: &map {kind: network, picture: sagittal, backbone: efficientnet_b0.ra_in1k}
    thickness: {<<: *map, picture: thickness}
    front_elevation: {<<: *map, picture: front_elevation}
    back_elevation: {<<: *map, picture: back_elevation}
    indices:
      kind: columns
      columns: [k1, k2, kmean, kmax, astigmatism, thinnest, pachy_apex, acd, eccentricity]
