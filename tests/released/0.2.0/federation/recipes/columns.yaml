learner: {kind: closed_form, members: {all: {kind: columns, columns: [k1, k2, kmax, thinnest]}}}
