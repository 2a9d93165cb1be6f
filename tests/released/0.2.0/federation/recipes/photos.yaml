learner: {kind: closed_form, members: {all: {kind: handmade, picture: image, size: 32}}}
