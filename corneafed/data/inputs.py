"""The former place of `exports.inputs`."""

from corneafed.data.exports.inputs import form_of as form_of
from corneafed.data.exports.inputs import pictures_in as pictures_in
